"""Topics as people and programs write them, in a column or in fastText's lines."""

import ast
import json
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from router.pipeline.read.field_names import TOPIC, TOPIC_RANKS, plain_name
from router.unicode import clean

_MISSING = frozenset({"", "-", "n/a", "#n/a", "nan", "null", "\\n"})
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")
_NAME_KEYS = ("choices", "name", "label", "topic", "term", "title", "id")
_FLAGS = {
    **dict.fromkeys(("1", "true", "yes", "y", "x", "✓", "wahr", "vrai"), True),
    **dict.fromkeys(("0", "false", "no", "n", "", "falsch", "faux"), False),
}
_VECTOR = re.compile(r"(?:array|tensor)?[(\[{]*+([^()\[\]{}]++)[)\]}]*+(?:, dtype=.*)?")
_APPLIES = 0.5  # the least score at which a topic applies


def label_of(value: object) -> str:
    text = clean(str(value)).removeprefix("__label__")
    if whole := _WHOLE_NUMBER.fullmatch(text):  # a column with gaps comes out of pandas as floats
        return whole[1]
    return "" if text.casefold() in _MISSING else text


def pieces_of(text: str, separator: str | re.Pattern[str]) -> list[str]:
    return [piece for piece in map(label_of, re.split(separator, text)) if piece]


def names_in(value: object) -> list[str]:
    """The topics in a JSON value, such as spaCy's `{"sport": 1.0, "news": 0.0}`."""
    if isinstance(value, list | tuple | set):
        return [name for item in value for name in names_in(item)]
    if isinstance(value, bool):
        return [str(value).lower()]
    if isinstance(value, str):
        return [clean(value)]
    if not isinstance(value, dict):
        return [] if value is None else [label_of(value)]
    if isinstance(paths := value.get("taxonomy"), list):
        return ["/".join(names_in(path)) for path in paths]
    scores = [_score(member) for member in value.values()]
    if None not in scores and list(value) != ["id"]:
        return names_in([name for name, it in zip(value, scores, strict=True) if applies(it)])
    key = next((key for key in _NAME_KEYS if key in value), None)
    return names_in(value[key] if key else [name for name, it in value.items() if it])


def listed(text: str) -> list[str] | None:
    """A list or an object as JSON, Python or PostgreSQL prints it; `[urgent] mail` is not one."""
    if text[:1] + text[-1:] not in ("[]", "{}") and not text.startswith("('"):
        return None
    for parse in (json.loads, _python_literal):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return names_in(parse(text)) or [""]
    separator = " " if text[1:-1].replace(" ", "").isdecimal() else "[,;]"
    return [piece.strip('"') for piece in pieces_of(text[1:-1], separator)]


def flag(cell: object) -> bool | None:
    """Whether the cell says yes or no. None if it says something else."""
    if cell is None or isinstance(cell, list | dict):
        return False if cell is None else None
    if (known := _FLAGS.get(str(cell))) is not None:  # nearly every cell, of perhaps millions
        return known
    text = label_of(cell).casefold()
    score = _score(text.replace(",", "."))
    return bool(score) if score in (0, 1) else _FLAGS.get(text)


def vector_of(cell: object) -> list[float | None] | None:
    if isinstance(cell, str):
        if (text := label_of(cell)) in ("", "[]"):
            return []
        found = _VECTOR.fullmatch(text)
        cell = re.findall(r"""[^\s,;|'"]+""", found[1]) if found else [text]
    scores = [] if cell is None else list(map(_score, cell if isinstance(cell, list) else [cell]))
    return None if None in scores else scores


def applies(score: float | None) -> bool:
    return score is not None and score >= _APPLIES


def _score(value: object) -> float | None:
    """A number from 0 to 1, however it is written."""
    with suppress(ValueError):
        text = str(value).casefold()
        number = float({"true": 1, "false": 0}.get(text, text))
        return number if 0 <= number <= 1 else None
    return None


def _python_literal(text: str) -> object:
    with warnings.catch_warnings(action="ignore"):  # about escapes that Python does not know
        return ast.literal_eval(text.replace("' '", "', '"))  # NumPy prints no commas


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


def likeliest_columns(names: Sequence[str], ranks: int | None = None) -> list[str]:
    """Those whose names most surely mean "topic", among the first `ranks` kinds of name."""
    ranked = ([name for name in names if stem(name) in rank] for rank in TOPIC_RANKS[:ranks])
    return next(filter(None, ranked), [])


def stem(column: str) -> str:
    """Without the number of `Label 2`, or of the `Labels.1` that pandas makes of a repeat."""
    return re.sub(r"\d+$", "", plain_name(column))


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
    for separator in (it for it in "|;," if it in text):
        pieces = pieces_of(text, re.escape(separator))
        if any(piece in alone for piece in pieces):
            return pieces
        if plural and (separator != "," or any(uses[piece] > 1 for piece in pieces)):
            return pieces
    words = text.split()
    return words if plural and alone.issuperset(words) else [text]


def _unique(topics: Iterable[str]) -> Topics:
    return tuple(dict.fromkeys(filter(None, topics)))


# fastText's format, which has a message on each line.
_LABEL = re.compile(r"(?<![^\s\ufeff])__label__(\S*)", re.IGNORECASE)


def is_fasttext(start: bytes) -> bool:
    if b"__label__" not in start.lower():
        return False
    text = start.decode(errors="replace")
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("#")][:20]
    return bool(lines) and 2 * sum(_LABEL.search(line) is not None for line in lines) >= len(lines)


def labelled_lines(text: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each line's text and its labels, which may stand anywhere in it."""
    for line in text.split("\n"):
        if clean(line) and not (line.startswith(("#", "```")) and not _LABEL.search(line)):
            labels = (clean(label).rstrip(",") for label in _LABEL.findall(line))
            body = _LABEL.sub("", line).strip(" \t,\ufeff")
            yield body, tuple(dict.fromkeys(filter(None, labels)))
