"""A record that a template fills must be the message that the reader gives."""

import json
import random
from typing import NamedTuple

import pytest

from router.config.reading import Reading
from router.pipeline.read.batches import BatchReader
from router.pipeline.read.reader import Reader
from tests.pipeline.read.json.test_services import RECORDS
from tests.support.random_records import KEYS, TEXTS, records

PIECES = [
    *"Wheat fell rose on the news of rain From from a b 7 bytes ann Ann".split(),
    *[" "] * 20,
    *"<>/!&#;=?:,.@\"'()[]_-+\\%\n\t\r\0\x03\x1b\x1c\x7f",
    *"\x85\xa0\xad\u2003\u200b\u3000\u2019\u212aİıſΣé小\U0001f33e\ufeff",
    *"<p> </P> <BR> <br/> <hr <li> <HTML> <IBM> <a href <img src= <!-- <![CDATA[ ]]> <b>".split(),
    *"&amp; &#233; &#xE9; &T AT&T =?utf-8?Q?Bl=C3=A9?= \x1b[1m Ã© e\u0301".split(),
    *("<p></p>", "From: bo@example.com\nSubject: Oats\n\nOats held"),
    *("ann@example.com", "<ann@example.com>", "Ann Lee", "jsonfeed.org", "a=b&c=d", "Subject: a"),
]
PLAIN = [
    *("Oats", "x-17", "2024-05-01T10:00:00Z", "https://example.com/a?b=c", "Barley held firm"),
    *(
        "Ann Lee",
        "Rye is scarce this year, say the millers",
        "Maize fell\nagain on Friday to a low",
    ),
    *("bo@example.com", "cy@example.com", "<1@example.com>", "Bo J. Berg 2 <bo@example.com>"),
    *("The crop of Côte d’Ivoire is late this year", 12, -3, 2**63, 10**30, 0, 1.5, None),
]
NEWS = {"id": 7, "title": "Wheat falls", "body": "Rain came at last.", "author": "Ann Lee"}


SNS = {"Type": "Notification", "MessageId": "n1", "TopicArn": "arn:aws:sns:x"}
PROSE = "Rain came at last to the plains"


class InString(NamedTuple):
    record: dict


def odd_text(chance):
    return "".join(chance.choices(PIECES, k=chance.choice([1, 1, 2, 3, 5, 9])))


def revalued(value, chance, odds):
    if isinstance(value, dict):
        return {key: revalued(it, chance, odds) for key, it in value.items()}
    if isinstance(value, list):
        return [revalued(it, chance, odds) for it in value]
    if isinstance(value, InString):
        return json.dumps(revalued(value.record, chance, odds), ensure_ascii=chance.random() < 0.5)
    if chance.random() > odds:
        return chance.choice(PLAIN) if odds < 0 or chance.random() < odds else value
    extra = odd_text(chance)
    return chance.choice([extra, f"{value}{extra}", f"{extra}{value}", chance.choice(TEXTS)])


def spelled(record, chance):
    options = {"ensure_ascii": chance.random() < 0.5}
    return json.dumps(record, **options).encode(errors="surrogatepass")


def share_filled(raws, settings=None):
    """Also asserts that every message is the reader's."""
    batch, reader = BatchReader(settings, records_a_value=0).read(raws), Reader(settings)
    left = set(map(id, batch.read))
    for raw, message in zip(raws, batch, strict=True):
        assert id(message) in left or message == reader.read(raw), raw
    assert [it.id for it in batch] == [it.id for it in reader.read_many(raws)]
    return 1 - len(batch.read) / len(raws)


def random_stream(seed, shapes):
    chance = random.Random(seed)
    plain = [revalued(it, chance, -1) for it in records(seed, shapes, 1)]
    return [spelled(revalued(it, chance, 0.06), chance) for it in plain for _ in range(8)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "paths",
    [{}, {"title": "subject", "body": ["text", "data.*"]}, {"id": "extra", "sender": "note"}],
)
def test_random_records(paths):
    assert share_filled(random_stream(1, 80), Reading(**paths)) > 0.3


def random_settings(record, chance):
    """Mostly paths that the record has, since others change nothing."""

    def path(value):
        if not isinstance(value, dict) or not value or chance.random() < 0.1:
            return chance.choice([*KEYS, "*"])
        key = chance.choice(list(value))
        goes_on = isinstance(value[key], dict) and chance.random() < 0.7
        return f"{key}.{path(value[key])}" if goes_on else key

    fields = chance.sample(["id", "title", "body", "sender", "date"], chance.randint(1, 4))
    return Reading(**{it: [path(record) for _ in range(chance.choice([1, 1, 2]))] for it in fields})


@pytest.mark.slow
def test_random_records_under_random_settings():
    chance, shares = random.Random(6), []
    for record in records(6, 150, 1):
        plain = revalued(record, chance, -1)
        raws = [spelled(revalued(plain, chance, 0.15), chance) for _ in range(20)]
        shares.append(share_filled(raws, random_settings(plain, chance)))
    assert sum(shares) / len(shares) > 0.2


MAIL = "From: Bo <bo@example.com>\nSubject: Oats\nMessage-ID: <1@example.com>\n\nOats held"


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ({"raw": "Rye is scarce this year, they say"}, {"raw": MAIL}),
        (
            {"data": {"id": "inner", "text": "Rye is scarce this year"}},
            {"data": {"id": "inner", "text": "<p></p>"}},
        ),
    ],
)
def test_a_value_that_paths_overwrite_still_decides_the_other_fields(usual, odd):
    raws = [
        json.dumps({"subject": "x", "description": None, "title": "y"} | it) for it in (usual, odd)
    ]
    raws += [json.dumps({"subject": "x"} | it) for it in (usual, odd)]
    for paths in {"title": "title", "body": "description"}, {"title": "subject", "body": "subject"}:
        share_filled(raws, Reading(**paths))


@pytest.mark.parametrize("keys", ["body", "content_html", "description content", "text html"])
def test_markup_in_the_body_is_taken_off_by_the_template(keys):
    texts = "<p>Rain <b>came</b></p><p hidden>no</p>", "Caf&eacute; R&amp;D &lt; 3"
    raw = json.dumps(
        {"id": 1, "title": "Wheat falls", **dict(zip(keys.split(), texts, strict=False))}
    )
    assert share_filled([raw, json.dumps(NEWS)]) == 1


@pytest.mark.parametrize(
    "record",
    [
        NEWS | {"url": "https://example.com/1", "date": "2024-05-01"},
        {"text": "Rain came at last to the plains", "source": "web", "user": {"name": "ann"}},
        {"message": "Rain came at last to the plains", "version": "1"},
        {"subject": "Rain", "note": "Rain came at last to the plains", "status": "new"},
        {"title": "Rain", "body": {"content": "It came at last"}, "list_id": "farms.example"},
        {"title": "Rain", "html": "It came at last", "messageId": "<1@example.com>"},
        {"subject": "Rain", "from": "Ann Lee <a@example.com>", "to": ["b@b.org", "c@c.org"]},
        {"from": {"name": "Ann", "email": "a@example.com"}, "cc": "b@b.org", "body": "It came"},
        {"schema": {"type": "struct"}, "payload": NEWS},
        {"id": "outer", "payload": InString(NEWS)},
        {"title": "Rain", "summary": "It came", "text": PROSE, "html": "<p>Oats held</p>"},
        SNS | {"Subject": "New story", "Message": InString({"text": PROSE})},
        SNS | {"Subject": "Rain", "Message": PROSE},
        {"uri": "u", "headline": "Rain", "body_text": PROSE, "subject": [{"name": "farm life"}]},
        {"uri": "u", "headlines": [{"value": "Rain"}], "bodies": [{"value": PROSE}]},
        {"timestamp": 1, "issue": {"fields": {"summary": "Rain", "description": PROSE}}},
    ],
)
def test_odd_values_in_usual_records(record):
    chance = random.Random(2)
    assert share_filled([spelled(revalued(record, chance, 0.15), chance) for _ in range(300)]) > 0.2


@pytest.mark.slow
def test_random_records_inside_a_string():
    chance = random.Random(7)
    plain = [InString(revalued(it, chance, -1)) for it in records(7, 80, 1)]
    wrapped = [{chance.choice(["payload", "raw", "body", "note", "to"]): it} for it in plain]
    assert share_filled([spelled(revalued(it, chance, 0.06), chance) for it in wrapped * 8]) > 0.1


@pytest.mark.parametrize(
    "inner",
    [
        *('{"title": "cut}', '{"title" "Rain"}', '{"title": "Rain",}', '{"a": "b\\"}', "{ }"),
        *('{"a":1}{"text":"b c"}', '{"e":[]}', '{"text":"a\bb"}', '{"text":"a b"\b}'),
        json.dumps({"payload": json.dumps(NEWS)}),
    ],
)
def test_a_string_that_is_no_plain_object_is_read_as_the_reader_reads_it(inner):
    records = {"id": "x", "payload": inner}, {"summary": inner, "text": PROSE}
    share_filled(list(map(json.dumps, records)))


def test_services_whose_values_explain_each_other_are_read_as_the_reader_reads_them():
    stock = {"Subject": "Amazon SES Email Receipt Notification"}
    others = [SNS | stock | {"Message": it} for it in (PROSE, json.dumps({"text": PROSE}))]
    assert 0 < share_filled(list(map(json.dumps, [*RECORDS.values(), *others]))) < 0.5


def test_a_body_that_shows_nothing_is_filled_unless_the_reader_would_look_elsewhere():
    blank = {"title": "Rain", "content": "<p><img src=a></p>"}
    assert share_filled([json.dumps(blank)]) == 1
    assert share_filled([json.dumps(blank | {"snippet": PROSE})]) == 0
    assert share_filled([json.dumps({"data": {"text": "<p></p>"}, "raw": MAIL})]) == 0


def test_a_body_that_grows_is_left_to_the_reader():
    assert share_filled([json.dumps(NEWS | {"body": "&nGt;"}), json.dumps(NEWS)]) == 0.5


def summaries(seed, count):
    chance = random.Random(seed)
    for _ in range(count):
        words = [chance.choice(PIECES[:15]) for _ in range(chance.choice([3, 20, 80]))]
        full = " ".join(words)
        start = chance.choice([0, 0, chance.randrange(len(full))])
        excerpt = full[start : start + chance.choice([5, 60, 170, 400])]
        pair = [chance.choice([excerpt, excerpt.upper(), f"Oats {excerpt}"]), full]
        for _ in range(chance.randrange(3)):
            which = chance.randrange(2)
            at = chance.choice([0, len(pair[which]), chance.randint(0, len(pair[which]))])
            pair[which] = pair[which][:at] + odd_text(chance) + pair[which][at:]
        chance.shuffle(pair)
        yield spelled({"title": "Crops", "description": pair[0], "content": pair[1]}, chance)


def test_a_summary_beside_a_full_text():
    assert share_filled(list(summaries(3, 1000))) > 0.5


def damaged(seed, count):
    chance = random.Random(seed)
    record = NEWS | {"body": "Côte \U0001f33e 小\n", "n": [0, -1.5e-7, True], "author": "a@b.c"}
    for _ in range(count):
        raw = bytearray(spelled(record, chance))
        at = chance.randrange(len(raw))
        insert = chance.choice(
            [b"", bytes([chance.randrange(256)]), *b'0 - . e " \\ , : 9'.split()]
        )
        raw[at : chance.choice([at, at + 1, at + 1, len(raw)])] = insert
        yield bytes(raw)


def test_damaged_records():
    assert 0.1 < share_filled(list(damaged(4, 500))) < 0.9


@pytest.mark.parametrize("indent", [None, 2, "\t"])
def test_text_and_any_layout_of_json(indent):
    raw = json.dumps(NEWS, indent=indent, separators=(" ,", " \n: ")) + "\r\n"
    assert share_filled([raw, raw.encode()]) == 1


def test_numbers_are_spelled_as_the_reader_spells_them():
    chance = random.Random(5)

    def digits(most):
        return "".join(chance.choices("0019", k=chance.randint(1, most)))

    numbers = [
        f"{chance.choice(['', '-'])}{digits(21)}{chance.choice(['', f'.{digits(8)}', '.0', 'e2'])}"
        for _ in range(1000)
    ]
    assert share_filled([f'{{"title": "Rain", "date": {it}}}' for it in numbers]) > 0.2


def test_a_record_with_no_id_gets_the_readers():
    assert share_filled([b'{"title": "Rain", "body": "It came"}', '{"title": "Sécheresse"}']) == 1


def test_a_batch_keeps_its_order_among_mail_and_refusals():
    raws = [json.dumps(NEWS | {"id": number + 1}).encode() for number in range(1100)]
    for place, other in zip(
        (0, 1023, 1024, 1025, 1099), [b"Subject: Rain\n\n", None, b'{"a":'] * 2, strict=False
    ):
        raws[place] = other
    assert list(BatchReader().read(raws)) == Reader().read_many(raws)
    assert share_filled(raws) == 1 - 5 / 1100


@pytest.mark.parametrize(
    "extra", ["[" * 600 + "]" * 600, str([1] * 300), '{"%s": 1}' % ("k" * 5000)], ids=len
)
def test_a_large_outline_is_left_to_the_reader(extra):
    assert share_filled([f'{{"title": "Rain", "body": "It came", "extra": {extra}}}']) == 0


def test_ignored_passages_are_cut_from_filled_records():
    settings = Reading(ignore=["This came from outside the firm"])
    raw = json.dumps(NEWS | {"body": "This came from outside the firm\nRain came."})
    assert BatchReader(settings, records_a_value=0).read([raw])[0].body == "Rain came."


def test_outlines_that_never_repeat_are_not_probed_and_not_all_kept():
    templates = BatchReader(records_a_value=4)
    for number in range(3000):
        templates.template(b'{"key%d":\x01}' % number, 1)
    assert not templates.known
    assert len(templates.awaited) <= 1024
