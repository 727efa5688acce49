"""One cell or JSON value, read as names, as yes or no, or as a vector of scores."""

import ast
import json
import re
import warnings
from contextlib import suppress

from router.labels import clean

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
