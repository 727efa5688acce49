"""The Reuters-21578 SGML, and its standard splits."""

import html
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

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


class Story(NamedTuple):
    message: Message  # its id is NEWID
    topics: tuple[str, ...]
    side: str | None  # TRAIN or TEST, if it is in ModApte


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


def modapte(stories: Sequence[Story]) -> list[list[Story]]:
    """The training and test stories of the ModApte split. Some have no topic."""
    return [[story for story in stories if story.side == side] for side in ("TRAIN", "TEST")]


def r90(stories: Sequence[Story]) -> list[list[Story]]:
    """ModApte, cut to the topics found on both sides and the stories that have one."""
    train, test = ({topic for it in side for topic in it.topics} for side in modapte(stories))
    is_shared = (train & test).__contains__
    cut = (story._replace(topics=tuple(filter(is_shared, story.topics))) for story in stories)
    return modapte([story for story in cut if story.topics])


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
    title, date = _plain(_element("TITLE", text)), _plain(_element("DATE", markup))
    body = _plain(body).lstrip("*").strip()
    message = Message(attributes.get("NEWID", ""), title, body, date=date)
    topics = tuple(dict.fromkeys(_TOPIC.findall(_element("TOPICS", markup))))
    is_indexed = attributes.get("TOPICS") == "YES"
    return Story(message, topics, attributes.get("LEWISSPLIT") if is_indexed else None)


def _element(name: str, markup: str) -> str:
    after_tag = markup.partition(f"<{name}")[2].partition(">")[2]
    return after_tag.partition(f"</{name}>")[0]


def _plain(markup: str) -> str:
    return _CONTROLS.sub("", html.unescape(markup)).strip()
