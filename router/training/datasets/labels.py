"""Topics as people and programs write them in a cell or a JSON value."""

import ast
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence

from router.labels import clean

Topics = tuple[str, ...]

_MISSING = frozenset({"", "-", "n/a", "#n/a", "nan", "null", "\\n"})
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_NAME_KEYS = ("name", "label", "topic", "term", "title", "id")


def topics_of(cells: Sequence[object], *, plural: bool) -> list[Topics]:
    """The topics in each cell of one column.

    `Arts, culture` may be one topic or two. The rest of the column tells which: a cell is cut
    where its pieces are used without each other.
    """
    texts = {cell: _scalar(cell) for cell in cells if isinstance(cell, str)}
    distinct = set(texts.values())
    uses = Counter(piece for text in distinct for piece in set(_pieces(text, "[|;,]")))
    cut = {
        cell: _listed(text) if text.startswith("[") else _cut(text, distinct, uses, plural)
        for cell, text in texts.items()
    }
    return [_unique(cut[cell] if isinstance(cell, str) else _names(cell)) for cell in cells]


def in_one_spelling(rows: Sequence[Topics]) -> list[Topics]:
    """`Sport`, `sport` and `sport.`, typed into one table, are whichever is commonest."""
    spelling: dict[str, str] = {}
    for topic, _ in Counter(topic for row in rows for topic in row).most_common():
        spelling.setdefault(_as_meant(topic), topic)
    return [_unique(spelling[_as_meant(topic)] for topic in row) for row in rows]


def _as_meant(topic: str) -> str:
    return unicodedata.normalize("NFKC", topic).casefold().removesuffix(".")


def _cut(text: str, alone: set[str], uses: Counter[str], plural: bool) -> list[str]:
    for separator in "|;,":
        pieces = _pieces(text, re.escape(separator))
        if separator not in text:
            continue
        if any(piece in alone for piece in pieces):
            return pieces
        if plural and (separator != "," or any(uses[piece] > 1 for piece in pieces)):
            return pieces
    words = text.split()
    return words if plural and alone.issuperset(words) else [text]


def _pieces(text: str, separator: str) -> list[str]:
    return [piece for piece in map(_scalar, re.split(separator, text)) if piece]


def _listed(text: str) -> list[str]:
    """A list as JSON or Python prints it; `[urgent] mail` is not one."""
    if not text.endswith("]"):
        return [text]
    try:
        with warnings.catch_warnings(action="ignore"):  # about escapes that Python does not know
            return _names(ast.literal_eval(text.replace("' '", "', '")))  # NumPy prints no commas
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return _pieces(text[1:-1], "[,;]")


def _names(value: object) -> list[str]:
    if isinstance(value, list | tuple):
        return [name for item in value for name in _names(item)]
    if isinstance(value, dict):
        key = next((key for key in _NAME_KEYS if key in value), None)
        return _names(value[key] if key else [name for name, applies in value.items() if applies])
    if isinstance(value, bool):
        return [str(value).lower()]
    return [] if value is None else [clean(value) if isinstance(value, str) else _scalar(value)]


def _scalar(value: object) -> str:
    text = clean(str(value)).removeprefix("__label__")
    if whole := _WHOLE_NUMBER.fullmatch(text):  # a column with gaps comes out of pandas as floats
        return whole[1]
    return "" if text.casefold() in _MISSING else text


def _unique(topics: Iterable[str]) -> Topics:
    return tuple(dict.fromkeys(filter(None, topics)))
