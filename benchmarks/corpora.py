"""The public corpora, split as they usually are, as raw messages with their topics."""

import os
import tarfile
from collections.abc import Iterator
from email.parser import BytesHeaderParser
from email.utils import parsedate_to_datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from router.config.reading import Reading
from router.errors import RouterError
from router.message import Refusal
from router.pipeline.read.dates import seconds
from router.pipeline.read.reader import Reader
from router.training.datasets import reuters
from router.training.datasets.example import Example

SHARED = Path(os.environ.get("ROUTER_SHARED", Path(__file__).parents[2] / "shared"))
MAILBOXES = ("beck-s", "farmer-d", "lokay-m")


class Labelled(NamedTuple):
    raw: bytes
    topics: tuple[str, ...]


class Corpus(NamedTuple):
    name: str
    train: list[Labelled]
    test: list[Labelled]


@cache
def reuters_r90() -> Corpus:
    """As JSON with no date, like the training files that the manual shows."""
    sides = reuters.r90(reuters.stories(archive("reuters21578")))
    train, test = (
        [
            Labelled(msgspec.json.encode({"id": it.id, "title": it.title, "body": it.body}), topics)
            for it, topics, _ in side
        ]
        for side in sides
    )
    return Corpus("Reuters R90", train, test)


@cache
def newsgroups() -> Corpus:
    posts = list(_files("20news-bydate"))
    train, test = (
        [Labelled(raw, (path.parent.name,)) for path, raw in posts if path.parts[0].endswith(side)]
        for side in ("train", "test")
    )
    return Corpus("20 Newsgroups", train, test)


@cache
def enron(mailbox: str) -> Corpus:
    """In date order. The first three quarters train."""
    mails = [
        Labelled(raw, (path.parent.name,))
        for path, raw in _files("enron-folders")
        if path.parts[0] == mailbox
    ]
    mails.sort(key=lambda it: parsedate_to_datetime(BytesHeaderParser().parsebytes(it.raw)["Date"]))
    cut = len(mails) * 3 // 4
    return Corpus(f"Enron {mailbox}", mails[:cut], mails[cut:])


@cache
def headlines() -> Corpus:
    files = {path.name: raw.splitlines() for path, raw in _files("thucnews-titles")}
    train, test = (
        [
            Labelled(text, (topic.decode(),))
            for text, topic in (it.rsplit(b"\t", 1) for it in files[name])
        ]
        for name in ("dev.txt", "test.txt")
    )
    return Corpus("THUCNews headlines", train, test)


@cache
def spamassassin() -> list[Labelled]:
    return [Labelled(raw, (path.parent.name,)) for path, raw in _files("spamassassin")]


def examples(messages: list[Labelled]) -> list[Example]:
    read = Reader(Reading()).read_many([it.raw for it in messages])
    found = []
    for message, it in zip(read, messages, strict=True):
        if isinstance(message, Refusal):
            raise RouterError(f"{message.id} is unreadable: {message.detail}")
        found.append(Example(message, it.topics, seconds(message.date)))
    return found


def archive(name: str) -> Path:
    path = SHARED / "corpora" / f"{name}.tar.gz"
    if not path.exists():
        raise RouterError(f"{path} is missing: docs/benchmarks.md says where to get it")
    return path


def _files(name: str) -> Iterator[tuple[Path, bytes]]:
    with tarfile.open(archive(name)) as packed:
        found = {it.name: file.read() for it in packed if (file := packed.extractfile(it))}
    return ((Path(name), found[name]) for name in sorted(found))
