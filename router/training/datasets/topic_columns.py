"""Which columns hold the topics. A real doubt is left to the user."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from router.errors import RouterError
from router.pipeline.read.containers.tables.columns import (
    METADATA_NAMES,
    TEXT_NAMES,
    are_labels,
    are_long,
    mean_length,
)
from router.pipeline.read.containers.tables.table import cell_text
from router.pipeline.read.field_names import TOPIC, TOPIC_RANKS, plain_name
from router.training.datasets import label_studio
from router.training.datasets.label_cells import flag
from router.training.datasets.rows import Rows, listing

_SURE_RANKS = 2  # the others may just as well be the sender's own metadata
_NUMBER = re.compile(r"\d+$")  # `Label 2`, and the `Labels.1` that pandas makes of a repeat


class TopicColumns(NamedTuple):
    names: list[str]
    are_flags: bool = False  # a column for each topic, which says whether it applies


def chosen(rows: Rows, wanted: str) -> TopicColumns:
    """`--topic-column`, which may list several with commas between them."""
    listed = "," in wanted and not rows.has(wanted)
    names = [rows.column(name.strip()) for name in (wanted.split(",") if listed else [wanted])]
    return TopicColumns(names, len(names) > 1 and all(_is_flags(rows, name) for name in names))


def by_name(names: Sequence[str], where: str, *, only_sure: bool = False) -> list[str]:
    """The column with the likeliest name, and any that only add a number to that name."""
    for rank in TOPIC_RANKS[: _SURE_RANKS if only_sure else None]:
        found = [name for name in names if _stem(name) in rank]
        if len(set(map(_stem, found))) > 1:
            raise RouterError(
                f"{where}: the topics could be in {listing(found, ' or ')}; "
                "choose with --topic-column"
            )
        if found:
            return found
    return []


def found(rows: Rows, text: Sequence[str], *, only_sure: bool) -> TopicColumns | None:
    """By name, or else by content. `text` are the columns that the user chose as the text."""
    if questions := list(rows.questions):
        if named := questions if len(questions) == 1 else by_name(questions, rows.where):
            return TopicColumns(named)
        raise rows.undecided("topics", "--topic-column", questions)
    return _guessed(rows, text, only_sure=only_sure)


def _guessed(rows: Rows, text: Sequence[str], *, only_sure: bool) -> TopicColumns | None:
    names = list(rows.columns)
    named = by_name(names, rows.where, only_sure=True)
    if named or only_sure:
        are_flags = len(set(map(plain_name, named))) > 1 and all(_is_flags(rows, n) for n in named)
        return TopicColumns(named, are_flags) if named else None
    is_exported = label_studio.is_flat_export(names)
    others = [name for name in _unknown(rows) if name not in text]
    flags = [] if is_exported else _flags(rows, others)
    if named := by_name([name for name in names if name not in flags], rows.where):
        return TopicColumns(named)
    likely = [name for name in others if name not in flags and _holds_labels(rows, name)]
    # Beside another likely column, a few flags may only mean "escalated" and "VIP".
    if flags and (not likely or _flagged_share(rows, flags) >= 0.8):
        return _checked(rows, flags)
    if is_exported:
        answers = likely or [name for name in others if not are_long(_texts(rows, name))]
        if len(answers) == 1:
            return TopicColumns(answers)
    return TopicColumns([_by_content(rows, others, likely)]) if rows.table else None


def candidates(rows: Rows) -> list[str]:
    """Every column that could be taken for the topics, those with a usual name first."""
    named = [name for name, cells in rows.columns.items() if cells and _stem(name) in TOPIC]
    varied = [
        name
        for name in _unknown(rows)
        if _holds_labels(rows, name) and len(set(_texts(rows, name))) > 1
    ]
    return list(dict.fromkeys(named + varied))


def _by_content(rows: Rows, others: list[str], likely: list[str]) -> str:
    used = [name for name, cells in rows.columns.items() if cells]
    if len(used) < 2:
        raise RouterError(
            f"{rows.where}: found no topics: this is not a table with a column of topics, "
            "JSON Lines, an mbox or fastText lines"
        )
    if len(used) == 2 and len(likely) != 1:  # too few rows for labels to repeat, or all repeat
        likely = [name for name in others if len(others) == 1 or _is_far_shorter(rows, name, used)]
    # Among several named columns, one that repeats may be a priority or a language.
    if len(likely) == 1 and (len(used) == 2 or not (rows.table and rows.table.has_header)):
        return likely[0]
    raise rows.undecided("topics", "--topic-column", used)


def _unknown(rows: Rows) -> list[str]:
    """The columns that hold something, and are not known to hold text or metadata."""
    known = TEXT_NAMES | METADATA_NAMES | label_studio.BOOKKEEPING
    return [name for name, cells in rows.columns.items() if cells and plain_name(name) not in known]


def _flags(rows: Rows, names: list[str]) -> list[str]:
    """Columns that nearly always say yes or no. One that always says yes tells no topics apart."""
    flags = []
    for name in names:
        answers = list(map(flag, rows.columns[name]))
        if answers.count(None) <= len(answers) // 5 and answers.count(True) < len(rows.rows):
            flags.append(name)
    return flags if len(flags) > 1 else []


def _checked(rows: Rows, flags: list[str]) -> TopicColumns:
    for name in flags:
        if odd := [cell_text(cell) for cell in rows.columns[name] if flag(cell) is None]:
            raise RouterError(
                f"{rows.where}: {listing([name])} looks like a topic's column of 0 and 1, but has "
                f"{listing(odd[:1])}; correct that cell, or choose with --topic-column"
            )
    return TopicColumns(flags, are_flags=True)


def _is_flags(rows: Rows, name: str) -> bool:
    return name in rows.columns and all(flag(cell) is not None for cell in rows.columns[name])


def _flagged_share(rows: Rows, flags: list[str]) -> float:
    return sum(any(flag(row.get(name)) for name in flags) for row in rows.rows) / len(rows.rows)


def _holds_labels(rows: Rows, name: str) -> bool:
    texts = _texts(rows, name)
    is_text = rows.table is not None and name in rows.table.unnamed_text and are_long(texts)
    return are_labels(texts) and not is_text


def _is_far_shorter(rows: Rows, name: str, pair: list[str]) -> bool:
    """Numbers that never repeat are ids."""
    cells = _texts(rows, name)
    are_ids = all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells) > 3
    both = sum(mean_length(_texts(rows, each)) for each in pair)
    return not are_ids and 3 * mean_length(cells) <= both


def _texts(rows: Rows, name: str) -> list[str]:
    return list(map(cell_text, rows.columns[name]))


def _stem(name: str) -> str:
    return _NUMBER.sub("", plain_name(name))
