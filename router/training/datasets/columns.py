"""Which columns of a table hold the text and the topics. A choice is left to the user."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from router.errors import RouterError
from router.pipeline.read.containers.rows import Grid
from router.training.datasets import field_names as known
from router.training.datasets.options import Options

_PROSE = re.compile(r"[^\W\d_]\S*\s+\S*[^\W\d_]|[\u0e00-\u0eff\u3040-\u9fff]{2}")
_LONGEST_LABEL = 60
_OWN_NAMES = frozenset({*known.TOPIC, *known.TITLE, *known.BODY, *known.ABSTRACT})
_METADATA = frozenset({*known.ID, *known.DATE, *known.SENDER, *known.NOT_TEXT})


class Columns(NamedTuple):
    header: list[str] | None
    topic: int | None
    fields: dict[str, list[int]]  # a JSON message's keys, and the columns that fill each


def known_names(cells: Sequence[str], options: Options) -> int:
    if any(len(cell) > _LONGEST_LABEL for cell in cells):
        return 0
    chosen = {known.key(name) for name in _chosen(options) if not name.isdecimal()}
    return len({known.key(cell) for cell in cells} & (_OWN_NAMES | chosen))


def find_columns(grid: Grid, name: str, options: Options, *, filed: bool) -> Columns:
    """A table that is `filed` under a topic needs no column of topics."""
    where = f"{name}, line {grid.rows[0].line}"
    cells = [[*row.cells, *[""] * grid.width][: grid.width] for row in grid.rows]
    header = [cell.strip() for cell in cells[0]] if _has_header(cells, options) else None
    values = [[row[n].strip() for row in cells[bool(header) :]] for n in range(grid.width)]
    names = header or [""] * grid.width
    texts = [_number(wanted, header, grid.width, where) for wanted in options.text_columns]

    if options.topic_column:
        topic: int | None = _number(options.topic_column, header, grid.width, where)
    elif found := known.topic_field(names, where, only_sure=filed):
        topic = names.index(found)
    else:
        topic = None if filed else _topic_by_content(values, header, texts, where)
    if topic in texts:
        raise RouterError(f"{where}: one column cannot hold both the text and the topics")

    keys = ["" if n == topic else known.key(heading) for n, heading in enumerate(names)]
    texts = texts or _text_by_name(keys) or _text_by_content(values, header, topic, where)
    return Columns(
        header,
        topic,
        {
            "id": _among(keys, known.ID)[:1],
            "from": _among(keys, known.SENDER)[:1],
            "date": _among(keys, known.DATE)[:1],
            "title": [n for n in texts if keys[n] in known.TITLE],
            "body": [n for n in texts if keys[n] not in known.TITLE],
        },
    )


def _chosen(options: Options) -> list[str]:
    return [*options.text_columns, *filter(None, [options.topic_column])]


def _has_header(cells: list[list[str]], options: Options) -> bool:
    first, *rest = cells
    if known_names(first, options) or not all(name.isdecimal() for name in _chosen(options)):
        return True
    if not all(len(cell) <= 30 and len(cell.split()) <= 2 for cell in first):
        return False
    # Names in an unknown language: short, and none of them is one of the labels below.
    columns = [[row[n].strip() for row in rest] for n in range(len(first))]
    labelled = [(first[n].strip(), c) for n, c in enumerate(columns) if _looks_like_labels(c)]
    return bool(labelled) and not any(top in column or top.isdecimal() for top, column in labelled)


def _number(wanted: str, header: list[str] | None, width: int, where: str) -> int:
    if header and (not wanted.isdecimal() or wanted in header):
        return header.index(known.named(wanted, header, where))
    if not 1 <= int(wanted) <= width:
        raise RouterError(f"{where}: has no column {wanted}; they are numbered 1 to {width}")
    return int(wanted) - 1


def _topic_by_content(
    values: list[list[str]], header: list[str] | None, texts: list[int], where: str
) -> int:
    used = [n for n, column in enumerate(values) if any(column)]
    if len(used) < 2:
        raise RouterError(
            f"{where}: found no topics: this is not a table with a column of topics, "
            "JSON Lines, an mbox or fastText lines"
        )
    keys = [known.key(name) for name in header or [""] * len(values)]
    others = [n for n in used if n not in texts and keys[n] not in _OWN_NAMES | _METADATA]
    likely = [n for n in others if _looks_like_labels(values[n])]
    if len(used) == 2 and len(likely) != 1:  # too few rows for labels to repeat, or all repeat
        likely = [n for n in others if len(others) == 1 or _is_far_shorter(n, used, values)]
    # Among several named columns, one that repeats may be a priority or a language.
    if len(likely) == 1 and (header is None or len(used) == 2):
        return likely[0]
    raise RouterError(
        f"{where}: cannot tell which column holds the topics; "
        f"choose with --topic-column ({_choices(header, used)})"
    )


def _looks_like_labels(column: list[str]) -> bool:
    filled = [cell for cell in column if cell]
    if not filled or _mean_length(filled) > _LONGEST_LABEL:
        return False
    return len(set(filled)) <= 0.7 * len(filled)


def _is_far_shorter(column: int, pair: list[int], values: list[list[str]]) -> bool:
    """Numbers that never repeat are ids."""
    cells = values[column]
    numbers_rows = all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells) > 3
    return not numbers_rows and 3 * _mean_length(cells) <= sum(
        _mean_length(values[n]) for n in pair
    )


def _mean_length(cells: list[str]) -> float:
    return sum(map(len, cells)) / max(len(cells), 1)


def _text_by_name(keys: list[str]) -> list[int]:
    return _among(keys, known.TITLE) + (_among(keys, known.BODY) or _among(keys, known.ABSTRACT))


def _text_by_content(
    values: list[list[str]], header: list[str] | None, topic: int | None, where: str
) -> list[int]:
    others = [n for n, column in enumerate(values) if n != topic and any(column)]
    prose = [
        n
        for n in others
        if not (header and known.key(header[n]) in _METADATA | known.TOPIC)
        and 2 * sum(_PROSE.search(cell) is not None for cell in values[n][:200])
        >= sum(map(bool, values[n][:200]))
    ]
    if len(prose) == 1 or (prose and header is None):
        return prose
    if not others:
        raise RouterError(f"{where}: has topics, but no column of text")
    raise RouterError(
        f"{where}: cannot tell which column holds the text; "
        f"choose with --text-column ({_choices(header, others)})"
    )


def _among(keys: list[str], names: Sequence[str]) -> list[int]:
    return [n for n, key in enumerate(keys) if key in names]


def _choices(header: list[str] | None, columns: list[int]) -> str:
    if header:
        return f"there are {known.listing([header[n] for n in columns])}"
    return f"with no header, give its number: {', '.join(str(n + 1) for n in columns)}"
