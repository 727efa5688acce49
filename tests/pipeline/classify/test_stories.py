"""The short cut for JSON stories may decline a message, but never read it otherwise."""

import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from router.config.settings import Settings
from router.pipeline.classify.skim import read_batch
from router.pipeline.classify.stories.scan import scan
from router.pipeline.classify.stories.strings import COMPOSED
from router.pipeline.classify.texts import pack
from router.pipeline.decider import Decider
from router.pipeline.read import field_names as names
from router.pipeline.read.html.markup import SIGNIFICANT_TAGS
from router.pipeline.read.reader import Reader
from tests.pipeline.classify.test_formulas import KNOWN, SPELLINGS, quarters
from tests.support.models import model_from

PIECES = [
    *("w1 ", "w2", " ", "\n", "\t", "\x00", "\x03", "\x7f", '"', "\\", "/", "x" * 31, "1", "é"),
    *("e\u0301", "中", "ｶﾞ", "😀", "\u2019", "\u212b", "\ud800", "\udc00", "\ufeff", "\x1b", "[0m"),
    *("<", ">", "</", "<!", "b", "BR", "p", "o:p", "img ", "a=", "\u017fpan", "blockquote", "IBM"),
    *("&", "amp", ";", "#", "65", "=", "=?", "=?utf-8?q?w3?=", "Subject: w4\n\nw5", "{", "}"),
    *("From a\n", "Subject :", "\r", "eyJ0aXRsZSI6InczIiwiYm9keSI6Inc0In0=", '{"text": "w6"}'),
]
KEYS = [
    *("id", "ID", "guid", "title", "Subject", "body", "Body_Text", "text", "summary", "html"),
    *("from", "to", "List-Id", "headers", "items", "version", "date", "url", "topics", "payload"),
    *("snippet", "note", "", "\ufefftitle", "t\u0131tle", "ti\x00tle", "_" * 62 + "tox"),
]
prose = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
texts = st.one_of(st.just("w1 w2"), prose)
values = st.recursive(
    st.one_of(texts, st.none(), st.booleans(), st.integers(), st.floats()),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=3,
)


@st.composite
def documents(draw):
    members = [
        ("id", draw(st.one_of(st.just("a1"), st.integers(), prose))),
        *draw(st.lists(st.tuples(st.sampled_from(names.TITLE), texts), max_size=1)),
        (draw(st.sampled_from(names.BODY)), draw(texts)),
        *draw(st.lists(st.tuples(st.sampled_from(KEYS), values), max_size=2)),
    ]
    space, escaped = draw(st.sampled_from(["", " ", "\r\n\t"])), draw(st.booleans())
    spelled = (
        f"{space}:{space}".join(json.dumps(it, ensure_ascii=escaped) for it in member)
        for member in draw(st.permutations(members))
    )
    return f"{{{space}{f'{space},'.join(spelled)}}}{space}".encode(errors="surrogatepass")


@st.composite
def damaged(draw):
    raw = draw(documents())
    at = draw(st.integers(0, len(raw)))
    put = draw(st.sampled_from([b"", *(bytes([it]) for it in b'"\\,:{}[]0-.u\0\n\x80\xc0\xe4')]))
    return raw[:at] + put + raw[at + draw(st.sampled_from([0, 1, 999])) :]


def assert_read_alike(raws):
    found = scan(raws)
    taken = [raw for place, raw in enumerate(raws) if place not in found.others]
    # With a path that no record has, the reader takes no short cut of its own.
    reader = Reader(Settings.model_validate({"read": {"date": "absent"}}).read)
    messages = reader.read_many(taken)
    expected = pack(messages)
    assert found.ids == [message.id for message in messages]
    assert found.texts.bounds.tolist() == expected.bounds.tolist()
    assert bytes(found.texts.data[: len(expected.data)]) == bytes(expected.data)
    return taken


@settings(max_examples=400)
@given(st.lists(documents() | damaged(), max_size=4))
def test_what_is_taken_is_read_as_the_reader_reads_it(raws):
    for raw in assert_read_alike(raws):
        json.loads(raw)


@pytest.mark.parametrize(
    "raw",
    [
        b'{"id":"1","title":"AT&T <T.N> BUYS","body":"a < b & c = d\\n\\"so\\" \\u0003"}',
        b'{ "body" : "b", "id" : 70, "title" : "t", "topics" : ["x", "y"] }\r\n',
        b'{"id":"1","title":"a headline alone","body":"","date":"1987-02-26","topics":[]}',
        b'{"id":"1","text":"No title here.\\nNote: none."}',
        b'{"ID":"http:\\/\\/a\\/1","Headline":"t","content_text":"\\u003cIBM\\u003e"}',
        b'{"id":"1","title":"t","text":"b","meta":{"a":[-1.5,true,false,null,{}],"b":0}}',
        '{"id":"1","title":"Müller’s €","body":"中文 Русский 한글 😀"}'.encode(),
        '{"id":"1","title":"é","body":"\\ud83d\\ude00 \\u4E2d"}',
    ],
)
def test_ordinary_stories_are_taken(raw):
    assert assert_read_alike([raw]) == [raw]


@pytest.mark.parametrize(
    "value",
    [
        *(b"", b"01", b"1.", b"-", b"tru", b"[1,]", b"[1}", b"{1:2}", b'{"a"}', b'{"a":1,}'),
        *(b'"\\x"', b'"\\u12g4"', b'"\\ud800"', b'"\xc0\xaf"', b'"\xed\xa0\x80"', b'"\xe4\xb8"'),
        *(b'"a\nb"', b"1}{", b"[" * 200 + b"]" * 200),
    ],
)
def test_a_fault_in_a_field_that_is_not_read_is_left_to_the_reader(value):
    assert scan([b'{"id":"1","title":"t","body":"b","more":%s}' % value]).others == [0]


def test_every_tag_that_the_reader_knows_is_left_to_it():
    bodies = [f"x <{tag.upper()} class=a> y" for tag in SIGNIFICANT_TAGS]
    assert not scan([json.dumps({"id": "1", "title": "t", "body": it}) for it in bodies]).ids


def test_every_field_that_the_reader_knows_counts():
    known = {name for group in vars(names).values() if isinstance(group, tuple) for name in group}
    story = {"id": "1", "title": "w1", "body": "w2"}
    raws = [json.dumps(story | {name: "Ann <ann@example.org>"}) for name in sorted(known)]
    assert 0 < len(assert_read_alike(raws)) < len(raws)


def test_characters_that_count_as_composed_never_change():
    points = {point for first, last in COMPOSED.tolist() for point in range(first, last + 1)}
    pairs = [unicodedata.decomposition(chr(point)).split() for point in range(0x20000)]
    seconds = {int(pair[1], 16) for pair in pairs if len(pair) == 2 and "<" not in pair[0]}
    assert not points & {*seconds, *range(0x1160, 0x1200), ord("ﾞ"), ord("ﾟ")}
    assert not [hex(it) for it in points if unicodedata.combining(chr(it))]
    assert not [hex(it) for it in points if not unicodedata.is_normalized("NFC", chr(it))]


@given(st.lists(documents() | st.sampled_from([b"", b"w1 w2", "w3", None]), max_size=6))
def test_decisions_keep_their_order_when_only_some_take_the_short_cut(raws):
    weights = quarters(1, KNOWN, 3)
    decider = Decider(model_from(SPELLINGS, weights, weights), Settings())
    decisions, _, unknown = decider.decide(raws * 8)
    assert decider.decide_briefly(raws * 8) == (decisions, unknown)


def test_decisions_keep_their_order_across_scans():
    weights = quarters(1, KNOWN, 3)
    decider = Decider(model_from(SPELLINGS, weights, weights), Settings())
    stories = (
        {"id": it, "title": "w1", "body": "w2" if it % 97 else "<p>w3"} for it in range(9000)
    )
    decisions, _ = decider.decide_briefly([json.dumps(story) for story in stories])
    assert [decision.id for decision in decisions] == [str(it) for it in range(9000)]
    assert len({signature[1] for signature in read_batch.signatures}) == 1, "compiled twice"
