import json

import pytest

from router.corrections.correction import Correction
from router.corrections.file import encode, parse
from router.corrections.standing import Standing
from router.errors import RouterError
from router.message import Message
from router.pipeline.read.reader import Reader

ROWS = [
    {"id": "a", "title": "Café", "body": "Une facture impayée à régler", "topics": ["billing"]},
    {"id": 2, "title": "Storm", "body": "Rain", "topics": []},
]
PLAIN = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
OWN = Correction(Message("own", "天气", "<b>", sender="desk@example.org"), ("weather",))


def read(data):
    entries, faults = parse(data if isinstance(data, bytes) else data.encode(), "f", Reader())
    corrections = Standing(entries).corrections
    return [(it.message.id, it.message.title, it.topics) for it in corrections], faults


@pytest.mark.parametrize(
    "data",
    [
        PLAIN,
        PLAIN.rstrip(),
        "\ufeff" + PLAIN.replace("\n", "\r\n\r\n"),
        "# March\n" + PLAIN,
        PLAIN.encode("utf-16"),
        PLAIN.encode("cp1252"),
        json.dumps(ROWS, indent=2),
        PLAIN.replace('"topics": ["billing"]', '"Topic": "billing"'),
    ],
)
def test_a_file_that_a_person_wrote_is_read(data):
    assert read(data) == ([("a", "Café", ("billing",)), ("2", "Storm", ())], [])


def test_the_routers_lines_stay_utf8_beside_others_that_are_not():
    found, _ = read(PLAIN.encode("cp1252") + encode(OWN))
    assert [title for _, title, _ in found] == ["Café", "Storm", "天气"]


def test_the_routers_line_may_be_reformatted():
    pretty = json.dumps(json.loads(encode(OWN)), indent=2, sort_keys=True)
    assert parse(pretty.encode(), "f", Reader()) == ([OWN], [])


def test_a_person_can_withdraw_by_a_line():
    assert read(PLAIN + '{"id": 2, "withdraw": true}') == ([("a", "Café", ("billing",))], [])


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('{"id": "c", "body": "cut sh', "is not one whole JSON object"),
        ('{"id": "c", "body": "text"}', 'needs one key "topics"'),
        ('{"id": "c", "body": "text", "topic": "a", "topics": ["b"]}', 'needs one key "topics"'),
        ('{"id": "c", "topics": ["billing"]}', "the message c "),
        ('{"withdraw": true}', 'needs the "id"'),
        ("7", "is not an object"),
        ('{"router_correction":1,"id":7}', "is not as the router wrote it"),
    ],
)
@pytest.mark.parametrize("rest", ["", "\n" + PLAIN])
def test_a_bad_line_is_named_and_holds_up_no_other(line, complaint, rest):
    found, (fault,) = read(PLAIN + line + rest)
    assert len(found) == 2
    assert fault.startswith(f"f, line 3: {complaint}")


def test_a_newer_format_is_refused():
    with pytest.raises(RouterError, match=r"line 3: is from a newer skim-router \(format 5\)"):
        read(PLAIN + '{"router_correction":5}\n')
