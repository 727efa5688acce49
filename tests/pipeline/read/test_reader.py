import gzip
import json
import random
from pathlib import Path

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from router.errors import RouterError
from router.message import Message
from router.pipeline.read.limits import MAX_BYTES
from router.pipeline.read.mail.headers import header_values
from router.pipeline.read.split import split, split_feed
from router.storage.text import decode
from tests.support.reading import READER, body, mail, multipart, part, read

PROTOBUF = b"\x0a\x07Harvest\x12\x2aDrought cuts the wheat yields near Cordoba"
AVRO = b"\x0eHarvest\x54Drought cuts the wheat yields near Cordoba"
PREFIX = b"\0\0\0\0\x2a"


@pytest.mark.parametrize(
    "text",
    [
        "",
        " \n",
        "Note: wheat fell\n\nand corn rose",
        "Date: tomorrow\nPlace: the hall\n\nBring food",
        "Title: Wheat\nSubject: farming\nSummary: it fell",
        "From: the desk of the editor, a word on wheat",
        "From here on, wheat falls.\nCorn: up",
        "Status: resolved\n\nThanks",
        "https://example.com/a\n\nlook",
        "{name} ordered wheat",
        '{"a": 1} is what came back',
        "[urgent] wheat fell",
        '"Wheat fell," she said',
        "<ABC Corp> said wheat fell",
        "<3 wheat",
        "<item> is an RSS tag",
        "<ann@example.com> wrote:",
        "wheat fell\x0c\x03",
        "# Notes\n{braces}",
        "\nwheat fell",
        "42",
        "小麦价格下跌",
    ],
)
def test_plain_text_is_kept_whole(text):
    message = read(text)
    assert (message.title, message.body) == ("", text)
    assert read(text.encode()) == message


def test_terminal_colours_are_no_part_of_a_word():
    text = "\x1b[1;32mwheat\x1b[0m"
    for raw in (text, mail(part(text)), json.dumps({"id": 1, "title": "a", "body": text})):
        assert read(raw).body == "wheat"


def test_a_web_page_has_a_title_and_a_body():
    page = "<!-- x -->\n<!DOCTYPE html><meta charset=koi8-r><title>Дом &amp; сад</title><p>b"
    assert (read(page.encode("koi8_r")).title, body(page)) == ("Дом & сад", "b")


def test_xml_of_an_unknown_kind_gives_its_text_without_labels():
    xml = "<story><h>one</h><t><![CDATA[<b>two</b>]]></t><category>grain</category></story>"
    assert body(xml) == "one two"


def test_a_missing_id_is_made_from_the_content():
    assert read(mail()).id == read(mail().decode()).id != read(mail(subject="Other")).id
    assert read(b"Message-ID: <>\n" + mail()).id


def test_an_endless_id_is_hashed():
    assert len(read(b"Message-ID: <%s>\n" % (b"x" * 2000) + mail()).id) == 32


def test_text_read_with_surrogateescape_is_the_bytes_again():
    assert read(b"caf\xe9 noir".decode(errors="surrogateescape")).body == "café noir"


def test_other_buffers_and_a_missing_value_are_taken():
    assert read(bytearray(mail())) == read(memoryview(mail())) == read(mail())
    assert read(None).body == ""


@pytest.mark.parametrize(
    ("raw", "code", "said"),
    [
        (PREFIX + AVRO, "avro", "id 42"),
        (PREFIX + b"\0" + AVRO, "avro", "Avro"),
        (b"Obj\x01\x04\x14avro.codec", "avro", "Avro"),
        (PREFIX + b"\0" + PROTOBUF, "protobuf", "id 42"),
        (PREFIX + b"\x02\x04" + PROTOBUF, "protobuf", "Protobuf"),
        (PROTOBUF, "protobuf", "Protobuf"),
        (b"%PDF-1.4\n1 0 obj", "binary", "PDF"),
        (gzip.compress(mail(), mtime=0)[:-9], "binary", "gzip"),
        (bytes(100), "binary", "binary"),
        (bytes(range(256)), "binary", "binary"),
        (b"\x00\x01\x02\x03\xff\xfe junk", "binary", "binary"),
        (b"\xff\xfe" + random.Random(1).randbytes(500), "binary", "binary"),
        (5, "reader_error", "TypeError"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_what_is_not_text_is_named(raw, code, said):
    refusal = READER.read(raw)
    assert (refusal.code, said in refusal.detail, len(refusal.id)) == (code, True, 32)


def test_random_bytes_are_refused():
    chance = random.Random(0)
    assert not any(isinstance(READER.read(chance.randbytes(200)), Message) for _ in range(2000))


@pytest.mark.slow
def test_size_is_read_up_to_the_limit():
    large = mail(multipart("mixed", part("text"), part(b"QUJD" * 17_500_000, "application/pdf")))
    assert body(large) == "text"
    assert READER.read(bytes(MAX_BYTES + 1)).code == "too_large"


SAMPLES = [path.read_bytes() for path in sorted(Path(__file__).with_name("inputs").iterdir())]
SYNTAX = [
    *b"\n \r \n\n \0 \x1b$B \xff \xc3 = =? ?= ?B? -- < > </ <!-- <![CDATA[ ]]> & &#xD800; ".split(
        b" "
    ),
    *b'" { } [ ] : , \\ud800 <item> </item> <style> hidden style= charset=utf-7 +2AA- x:y'.split(),
]


@st.composite
def damaged(draw):
    data = draw(st.sampled_from(SAMPLES))
    for _ in range(draw(st.integers(1, 6))):
        start = draw(st.integers(0, len(data)))
        patch = draw(st.sampled_from(SYNTAX) | st.binary(max_size=4))
        data = data[:start] + patch + data[start + draw(st.sampled_from([0, 1, 9, 200])) :]
    return data


@pytest.mark.slow
@settings(max_examples=600)
@given(st.binary() | st.text(st.characters()) | damaged())
def test_anything_gives_a_message_or_a_named_refusal(raw):
    items = split(raw)
    assert items
    for item, result in zip(items, READER.read_many(items), strict=True):
        assert split(item) == [item]
        assert result.id
        assert result == READER.read(item)
        assert getattr(result, "code", "") != "reader_error"
        msgspec.json.encode(result)  # fails on a lone surrogate
    assert isinstance(header_values(raw, "subject"), list)


@pytest.mark.slow
@given(damaged())
def test_polling_anything_gives_readable_items_or_an_error(raw):
    try:
        items = split_feed(raw, "https://news.example/feed", None)
    except RouterError:
        return
    assert {read(item).feed for item in items} <= {"https://news.example/feed"}


@given(damaged(), st.sampled_from(["utf-7", "utf-16", "iso-2022-jp", "hz", "euc-jp"]) | st.text())
def test_decoding_never_fails(data, label):
    text = decode(data, label)
    assert text.encode().decode() == text
