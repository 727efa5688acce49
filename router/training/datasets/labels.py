"""Topics as people and programs write them in a column."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from router.labels import clean
from router.pipeline.read.field_names import TOPIC, plain_name
from router.training.datasets.label_cells import (
    applies,
    flag,
    label_of,
    listed,
    names_in,
    pieces_of,
    vector_of,
)

Topics = tuple[str, ...]

_PLURALS = ("topics", "labels", "categories", "classes", "tags", "newsgroups")
_HASH = re.compile(r"(?<=\S)#(?=[^\s#])")  # not the one that ends `C#`


class UnevenVectors(ValueError):
    """The positions cannot be topics if the vectors differ in length."""


def topics_of(cells: Sequence[object], *, plural: bool) -> list[Topics]:
    """The topics in each cell of one column, by name or by position."""
    positions = _positions(cells)
    return named_in(cells, plural=plural) if positions is None else positions


def named_in(cells: Sequence[object], *, plural: bool) -> list[Topics]:
    """The topics that each cell of one column names.

    `Arts, culture` may be one topic or two. The rest of the column tells which: a cell is cut
    where its pieces are used without each other.
    """
    texts = {cell for cell in cells if isinstance(cell, str)}
    whole = {label_of(text) for text in texts if "\n" not in text}
    lines = {text: _lines(text, whole) for text in texts}
    distinct = {line for each in lines.values() for line in each}
    uses = Counter(piece for line in distinct for piece in set(pieces_of(line, "[|;,]")))
    cut = {line: listed(line) or _cut(line, distinct, uses, plural) for line in distinct}
    return [
        _unique(name for line in lines[cell] for name in cut[line])
        if isinstance(cell, str)
        else _unique(names_in(cell))
        for cell in cells
    ]


def flagged(columns: Mapping[str, Sequence[object]]) -> list[Topics]:
    """The topics in a column for each. `label_sport` and `label_news` lose what they share."""
    prefixes = {re.split("[_:]", name)[0] for name in columns}
    prefix = prefixes.pop()
    is_shared = not prefixes and plain_name(prefix) in TOPIC
    names = [clean(name[len(prefix) + 1 :] if is_shared else name) for name in columns]
    return [
        _unique(name for name, cell in zip(names, cells, strict=True) if flag(cell))
        for cells in zip(*columns.values(), strict=True)
    ]


def is_plural(name: str) -> bool:
    return plain_name(name) in _PLURALS


def in_one_spelling(rows: Sequence[Topics]) -> list[Topics]:
    """`Sport`, `sport` and `sport.`, typed into one table, are whichever is commonest."""
    spelling: dict[str, str] = {}
    for topic, _ in Counter(topic for row in rows for topic in row).most_common():
        spelling.setdefault(_as_meant(topic), topic)
    return [_unique(spelling[_as_meant(topic)] for topic in row) for row in rows]


def _as_meant(topic: str) -> str:
    return unicodedata.normalize("NFKC", topic).casefold().removesuffix(".")


def _positions(cells: Sequence[object]) -> list[Topics] | None:
    """For a column of vectors such as `[0, 1, 0]`, whose topics are the positions, from 0."""
    vectors = []
    for cell in cells:
        if (vector := vector_of(cell)) is None:
            return None
        vectors.append(vector)
    lengths = sorted({len(vector) for vector in vectors if vector})
    # Lists of the class numbers 0 and 1 differ in length too, but never have three members.
    if not lengths or lengths[-1] < 2 or lengths == [1, 2]:
        return None
    if len(lengths) > 1:
        raise UnevenVectors(f"some vectors of topics have {lengths[0]} places, some {lengths[-1]}")
    return [tuple(str(n) for n, it in enumerate(vector) if applies(it)) for vector in vectors]


def _lines(text: str, whole: set[str]) -> list[str]:
    """A line break parts labels, unless the column shows that it only wraps a long one."""
    joined = label_of(text)
    return [joined] if joined in whole or joined.startswith(("[", "{")) else pieces_of(text, "\n")


def _cut(text: str, alone: set[str], uses: Counter[str], plural: bool) -> list[str]:
    hashed = pieces_of(text, _HASH)
    # doccano joins labels with #, but `Issue#12` and `C#/.NET` are one each.
    if len(hashed) > 1 and (
        any(piece in alone for piece in hashed) or all(it[0].isalpha() for it in hashed)
    ):
        return hashed
    for separator in "|;,":
        if separator not in text:
            continue
        pieces = pieces_of(text, re.escape(separator))
        if any(piece in alone for piece in pieces):
            return pieces
        if plural and (separator != "," or any(uses[piece] > 1 for piece in pieces)):
            return pieces
    words = text.split()
    return words if plural and alone.issuperset(words) else [text]


def _unique(topics: Iterable[str]) -> Topics:
    return tuple(dict.fromkeys(filter(None, topics)))
