"""One full-text index serves every list, whatever its filters.

A message's row number in the index is its rank, and its topics, band and hour are indexed as
words. A page is then the first few matches of one query, and nothing is ever sorted or counted.

Each pair of neighbouring words is indexed too, and a phrase is looked up by its pairs. Pairs are
far rarer than words, so a phrase of common words need not be checked against every message.

An entry is deleted by giving its text again, so what `entry` returns is part of the file's format.
"""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple
from zlib import crc32

from router.message import Message
from router.review_store.schema import Kept
from router.unicode import normalized

_NUMBER_BITS = 44
_LAST_NUMBER = (1 << _NUMBER_BITS) - 1
_PRIORITIES = 10_000
_INDEXED_CHARACTERS = 10_000
_HOUR, _DAY = 3600, 86_400
# Scripts with no spaces are indexed by character, and searched for as phrases.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u9fff]")
# So are currencies, other signs and emoji, each as a word that spells its number.
_SIGN = re.compile("[$¢-¥§©®°฿\u20a0-\u20cf™\u2600-\u27bf\U0001f000-\U0001faff]")
_ACCENT = re.compile("[\u0300-\u036f]")
_WORD = re.compile(r"[^\W_]+")
_TERM = re.compile(r'"([^"]+)"|([^\s"]+)')


class Filter(NamedTuple):
    """An empty field matches every message."""

    words: str = ""
    topic: str = ""
    marks: tuple[str, ...] = ()  # all of which it must have; see `_marks`
    period: tuple[float, float] | None = None
    former_names: tuple[str, ...] = ()  # of the topic


def rank(kept: Kept) -> int:
    """The urgent come first, then the highest priority, then the latest."""
    priority = round(min(max(kept.routing.priority, 0), 1) * _PRIORITIES)
    level = 0 if kept.routing.urgent else 1 + _PRIORITIES - priority
    return level << _NUMBER_BITS | _LAST_NUMBER - kept.number


def entry(kept: Kept, message: Message) -> tuple[int, str, str]:
    fields = message.id, message.sender_name, message.sender, message.title, message.body
    words = _words(" ".join(field[:_INDEXED_CHARACTERS] for field in fields))
    time = kept.routing.time
    tags = [
        *_marks(kept),
        *map(_topic_tag, kept.topics),
        *(_time_tag(unit, int(time // unit)) for unit in (_HOUR, _DAY)),
    ]
    return rank(kept), " ".join([*dict.fromkeys(words), *_pairs(words)]), " ".join(tags)


def numbers(
    run: Callable[..., list[Any]], wanted: Filter, beyond: int, most: int, *, backwards: bool
) -> list[int]:
    """The numbers of the first matches after the rank `beyond`, or `backwards` before it."""
    side, order = ("<", "DESC") if backwards else (">", "ASC")
    statement = (
        f"SELECT number FROM search CROSS JOIN messages"
        f" ON number = {_LAST_NUMBER} - (search.rowid & {_LAST_NUMBER})"
        f" WHERE search MATCH ? AND search.rowid {side} ? AND time >= ?"
        f" ORDER BY search.rowid {order} LIMIT ?"
    )
    earliest = wanted.period[0] if wanted.period else 0
    return [number for (number,) in run(statement, _query(wanted), beyond, earliest, most)]


def _marks(kept: Kept) -> list[str]:
    review = "unreviewed" if kept.review is None else "confirmed" if kept.was_right else "corrected"
    routing = kept.routing
    band = [routing.band] if routing.topics else []
    flags = ["urgent"] * routing.urgent + ["unsent"] * kept.is_unsent
    return ["any", routing.status, review, *band, *flags]


def _query(wanted: Filter) -> str:
    """A user's words are quoted, so that none is taken for the query language."""
    terms = [_words(phrase or word) for phrase, word in _TERM.findall(wanted.words)]
    parts = [f'text: "{" ".join(_pairs(words) or words)}"' for words in terms if words]
    if terms and not parts:
        return "tags: none"  # punctuation is not indexed
    parts += [f'tags: "{mark}"' for mark in wanted.marks]
    if wanted.topic:
        names = wanted.topic, *wanted.former_names
        parts.append(f"tags: ({' OR '.join(map(_topic_tag, names))})")
    if wanted.period:
        first, last = wanted.period
        unit = _HOUR if last - first <= _DAY else _DAY
        spans = range(int(first // unit), int(last // unit) + 2)  # clocks differ a little
        parts.append(f"tags: ({' OR '.join(_time_tag(unit, it) for it in spans)})")
    return " AND ".join(parts) or "tags: any"


def _words(text: str) -> list[str]:
    """In lower case, and without accents."""
    text = _SIGN.sub(lambda found: f" sign{ord(found[0])} ", text.lower())
    if not text.isascii():
        text = _ACCENT.sub("", normalized("NFD", _UNSPACED.sub(r" \g<0> ", text)))
    return _WORD.findall(text)


def _pairs(words: list[str]) -> list[str]:
    return [f"p{crc32(' '.join(pair).encode())}" for pair in pairwise(words)]


def _topic_tag(topic: str) -> str:
    return f"t{topic.encode(errors='replace').hex()}0"  # a final digit is safe from stemming


def _time_tag(unit: int, index: int) -> str:
    return f"u{unit}x{index}"
