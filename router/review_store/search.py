"""One full-text index serves every list, whatever its filters.

A message's row number in the index is its rank, and its topics, band and hour are indexed as
words. A page is then the first few matches of one query, and nothing is ever sorted or counted.

An entry is deleted by giving its text again, so what `entry` returns is part of the file's format.
"""

import re
import sqlite3
from typing import NamedTuple

from router.message import Message
from router.review_store.schema import Kept

_NUMBER_BITS = 44
_LAST_NUMBER = (1 << _NUMBER_BITS) - 1
_PRIORITIES = 10_000
LAST_RANK = 1 << 62
_INDEXED_CHARACTERS = 10_000
_MOST_TERMS = 12
_HOUR, _DAY = 3600, 86_400
# Scripts with no spaces are indexed by character, and searched for as phrases.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u9fff]")
_TERM = re.compile(r'"([^"]+)"|([^\s"]+)')


class Filter(NamedTuple):
    """What is empty lets everything through."""

    words: str = ""
    topic: str = ""
    marks: tuple[str, ...] = ()  # all of which it must have; see `_marks`
    period: tuple[float, float] | None = None


def rank(kept: Kept) -> int:
    """The urgent come first, then the highest priority, then the latest."""
    priority = round(min(max(kept.routing.priority, 0), 1) * _PRIORITIES)
    level = 0 if kept.routing.urgent else 1 + _PRIORITIES - priority
    return level << _NUMBER_BITS | _LAST_NUMBER - kept.number


def entry(kept: Kept, message: Message) -> tuple[int, str, str]:
    fields = message.id, message.sender_name, message.sender, message.title, message.body
    text = " ".join(field[:_INDEXED_CHARACTERS] for field in fields)
    time = kept.routing.time
    tags = [
        *_marks(kept),
        *map(_topic_tag, sorted({*kept.routing.topics, *kept.topics})),
        *(_time_tag(unit, int(time // unit)) for unit in (_HOUR, _DAY)),
    ]
    return rank(kept), _spaced(text), " ".join(tags)


def numbers(
    connection: sqlite3.Connection, wanted: Filter, beyond: int, most: int, *, backwards: bool
) -> list[int]:
    """Of the matches that are nearest to the rank `beyond`, on one side of it."""
    side, order = ("<", "DESC") if backwards else (">", "ASC")
    rows = connection.execute(
        f"SELECT number FROM search CROSS JOIN messages"
        f" ON number = {_LAST_NUMBER} - (search.rowid & {_LAST_NUMBER})"
        f" WHERE search MATCH ? AND search.rowid {side} ? AND time >= ?"
        f" ORDER BY search.rowid {order} LIMIT ?",
        (_query(wanted), beyond, wanted.period[0] if wanted.period else 0, most),
    )
    return [number for (number,) in rows]


def _marks(kept: Kept) -> list[str]:
    review = "unreviewed" if kept.review is None else "confirmed" if kept.was_right else "corrected"
    routing = kept.routing
    return ["any", routing.status, routing.band, review, *["urgent"] * routing.urgent]


def _query(wanted: Filter) -> str:
    """A user's words are quoted, so that none is taken for the query language."""
    terms = [phrase or word for phrase, word in _TERM.findall(wanted.words.replace("\0", " "))]
    parts = [f'text: "{_spaced(it)}"' for it in terms[:_MOST_TERMS] if any(map(str.isalnum, it))]
    parts += [f'tags: "{mark}"' for mark in wanted.marks]
    if wanted.topic:
        parts.append(f"tags: {_topic_tag(wanted.topic)}")
    if wanted.period:
        first, last = wanted.period
        unit = _HOUR if last - first <= _DAY else _DAY
        spans = range(int(first // unit), int(last // unit) + 2)  # clocks differ a little
        parts.append(f"tags: ({' OR '.join(_time_tag(unit, it) for it in spans)})")
    return " AND ".join(parts) or "tags: any"


def _spaced(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(r" \g<0> ", text)


def _topic_tag(topic: str) -> str:
    return f"t{topic.encode(errors='replace').hex()}0"  # a final digit is safe from stemming


def _time_tag(unit: int, index: int) -> str:
    return f"u{unit}x{index}"
