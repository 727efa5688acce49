"""Real mail, and other parsers' test files with their expected parses."""

import json
import re
import tarfile

import pytest

from router.message import Message
from router.pipeline.read.split import split
from tests.support.html_reference import reference_text
from tests.support.needs import shared
from tests.support.reading import READER, read, spaced

pytestmark = pytest.mark.slow


def files(relative):
    with tarfile.open(shared(relative)) as archive:
        return {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}


def words(text):
    return set(spaced(text).split())


def test_all_of_spamassassin_is_read_as_mail():
    messages = READER.read_many(files("corpora/spamassassin.tar.gz").values())
    assert len(messages) == 3250
    assert all(isinstance(message, Message) and message.sender for message in messages)
    assert sum(not message.body.strip() for message in messages) <= 3  # pictures alone


def shown_by_mail_parser(parse):
    bodies = (parse["parts"][index]["body"] for index in parse["html_body"])
    texts = (body for body in bodies if isinstance(body, dict))
    return " ".join(body.get("Text") or reference_text(body.get("Html", "")) for body in texts)


def test_mail_has_the_words_that_mail_parser_finds():
    found = files("formats/mime.tar.gz")
    mails = {name: read(raw) for name, raw in found.items() if name.endswith(".eml")}
    parses = {name: found.get(name[:-3] + "json") for name in mails}
    lacking = {
        re.sub(r".*mail-parser/", "", name)
        for name, parse in parses.items()
        if parse and words(shown_by_mail_parser(json.loads(parse))) - words(mails[name].body)
    }
    assert sum(map(bool, parses.values())) == 30
    # Both offer alternatives, and the router takes the last that it can show.
    assert lacking == {"rfc/003.eml", "thirdparty/001.eml"}


def test_feeds_have_the_items_and_words_that_feed_rs_finds():
    found = files("formats/feeds.tar.gz")
    parses = {name: raw for name, raw in found.items() if name.endswith(".serde.json")}
    assert len(parses) == 63
    for name, parse in parses.items():
        stem = name.removesuffix("serde.json")
        entries = json.loads(parse)["entries"]
        messages = [read(item) for item in split(found.get(stem + "xml") or found[stem + "json"])]
        assert len(messages) == max(len(entries), 1), name
        for message, entry in zip(messages, entries, strict=False):
            texts = [entry["summary"], *(media["description"] for media in entry["media"])]
            expected = [text["content"] for text in texts if text]
            expected.append((entry["content"] or {}).get("body") or "")
            assert words(reference_text(" ".join(expected))) <= words(message.body), name
            if entry["title"]:
                assert words(reference_text(entry["title"]["content"])) == words(message.title), (
                    name
                )
