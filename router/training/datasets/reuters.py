"""The Reuters-21578 SGML, and its standard splits."""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from router.errors import RouterError
from router.message import Message
from router.pipeline.read.containers.files import naming_damage, tree_at

_SIGNATURE = re.compile(rb"\s*(?:<!DOCTYPE lewis|<REUTERS\s)")
_STORY = re.compile(r"<REUTERS\s([^>]*)>(.*)", re.DOTALL)
_ATTRIBUTE = re.compile(r'(\w+)="([^"]*)"')
_TOPIC = re.compile(r"<D>([^<]*)</D>")
_OTHER_FIELDS = re.compile(r"<(TITLE|AUTHOR|DATELINE)>[^<]*</\1>")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_NO_BODY = "Blah blah blah."  # what the collection puts under a headline that came alone


@dataclass(frozen=True, slots=True)
class Story:
    id: str  # NEWID
    title: str
    body: str
    topics: tuple[str, ...]
    date: str
    lewis_split: str  # TRAIN, TEST or NOT-USED
    topics_flag: str  # YES, NO or BYPASS

    @property
    def message(self) -> Message:
        return Message(self.id, self.title, self.body, date=self.date)


def stories(path: str | Path) -> list[Story]:
    """Every story in an archive, a folder or one file."""
    found: list[Story] = []
    with tree_at(path) as tree:
        for file in tree.files:
            with naming_damage(file):
                data = file.read()
            found += parse(data) if is_sgml(data) else ()
    if not found:
        raise RouterError(f"{path}: holds no Reuters stories")
    return found


def modapte(stories: Iterable[Story]) -> tuple[list[Story], list[Story]]:
    """The training and test stories of the ModApte split. Some have no topic."""
    indexed = [story for story in stories if story.topics_flag == "YES"]
    return (
        [story for story in indexed if story.lewis_split == "TRAIN"],
        [story for story in indexed if story.lewis_split == "TEST"],
    )


def r90(stories: Iterable[Story]) -> tuple[list[Story], list[Story]]:
    """ModApte, cut to the topics found on both sides and the stories that have one."""
    train, test = modapte(stories)
    shared = _topics(train) & _topics(test)
    return _cut_to(shared, train), _cut_to(shared, test)


def is_sgml(data: bytes) -> bool:
    return _SIGNATURE.match(data) is not None


def parse(data: bytes) -> Iterator[Story]:
    for piece in data.decode("latin-1").split("</REUTERS>"):
        if found := _STORY.search(piece):
            yield _story(dict(_ATTRIBUTE.findall(found[1])), found[2])


def _story(attributes: dict[str, str], markup: str) -> Story:
    text = _element("TEXT", markup)
    # BRIEF and UNPROC stories have no BODY element: their text lies loose.
    body = _element("BODY", text) or _OTHER_FIELDS.sub("", text).replace(_NO_BODY, "")
    return Story(
        id=attributes.get("NEWID", ""),
        title=_plain(_element("TITLE", text)),
        body=_plain(body).lstrip("*").strip(),
        topics=tuple(dict.fromkeys(_TOPIC.findall(_element("TOPICS", markup)))),
        date=_plain(_element("DATE", markup)),
        lewis_split=attributes.get("LEWISSPLIT", ""),
        topics_flag=attributes.get("TOPICS", ""),
    )


def _element(name: str, markup: str) -> str:
    after_tag = markup.partition(f"<{name}")[2].partition(">")[2]
    return after_tag.partition(f"</{name}>")[0]


def _plain(markup: str) -> str:
    return _CONTROLS.sub("", html.unescape(markup)).strip()


def _topics(stories: Iterable[Story]) -> set[str]:
    return {topic for story in stories for topic in story.topics}


def _cut_to(topics: set[str], stories: Iterable[Story]) -> list[Story]:
    cut = (replace(s, topics=tuple(t for t in s.topics if t in topics)) for s in stories)
    return [story for story in cut if story.topics]
