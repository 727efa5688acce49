"""Table rows and JSON records as examples: which columns hold the text, and which the topics."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from router.errors import RouterError
from router.message import Message, Refusal
from router.pipeline.read import labels
from router.pipeline.read.containers import tables
from router.pipeline.read.containers.tables import Fields, Table, are_labels, are_long, cell_text
from router.pipeline.read.field_names import METADATA, TEXT, TITLE, TOPIC, plain_name
from router.pipeline.read.labels import Topics, flag, names_in
from router.pipeline.read.reader import Reader
from router.training.datasets.example import Content, Note, Options, Record, Skipped

_MOST_LISTED = 12
_SURE_RANKS = 2  # a column with a less likely name may be the sender's own metadata
_PROBED_ROWS = 3  # of each column, to learn whether it is read
_PROBED_COLUMNS = 300
_COMPARED_ROWS = 50
# The columns that Label Studio's flat exports, JSON-MIN and CSV, add to a task's own.
_BOOKKEEPING = frozenset({"annotator", "annotationid", "leadtime", "updatedat", "agreement"})

Read = Callable[[Fields], Message | Refusal]


class TopicColumns(NamedTuple):
    names: list[str]
    are_flags: bool = False  # a column for each topic, which says whether it applies


@dataclass
class Rows:
    """A JSON key counts as a column."""

    where: str  # how an error about them starts
    rows: list[Fields]
    table: Table | None = None
    questions: Sequence[str] = ()  # the columns that a labelling tool has filled in

    @cached_property
    def columns(self) -> dict[str, list[Any]]:
        """The cells of each column, without the empty ones."""
        headings = self.table.headings if self.table else ()
        columns: dict[str, list[Any]] = {heading: [] for heading in headings}
        for row in self.rows:
            for name, cell in row.items():
                cells = columns.setdefault(name, [])
                if cell not in (None, "", []):
                    cells.append(cell)
        return columns

    @property
    def filled(self) -> list[str]:
        """The columns that hold something."""
        return [name for name, cells in self.columns.items() if cells]

    def record(self, row: Fields) -> Fields:
        """What the reader is given when this row is routed."""
        return self.table.record(row) if self.table else row

    def has(self, wanted: str) -> bool:
        return wanted in self.columns or any(cell_at(row, wanted) is not None for row in self.rows)

    def column(self, wanted: str) -> str:
        """The column that a name in any letter case, a number or a JSON path stands for."""
        if self.table and wanted.isdecimal() and wanted not in self.columns:
            if not 1 <= int(wanted) <= (width := len(self.table.headings)):
                advice = f"they are numbered 1 to {width}"
                raise RouterError(f"{self.where}: has no column {wanted}; {advice}")
            return self.table.headings[int(wanted) - 1]
        names = list(self.columns)
        for name in (wanted, *names):
            if name in self.columns and plain_name(name) == plain_name(wanted):
                return name
        if self.has(wanted):
            return wanted
        nearest = difflib.get_close_matches(wanted, names, n=1)
        advice = f"did you mean {nearest[0]!r}?" if nearest else f"there are {listing(names)}"
        raise RouterError(f"{self.where}: has no {wanted!r}; {advice}")

    def undecided(self, what: str, option: str, names: Sequence[str]) -> RouterError:
        choices = f"there are {listing(names)}"
        if self.table and not self.table.has_header:
            choices = f"with no header, give its number: {', '.join(names[:_MOST_LISTED])}"
        return RouterError(
            f"{self.where}: cannot tell which column holds the {what}; "
            f"choose with {option} ({choices})"
        )


def cell_at(row: Fields, path: str) -> Any:
    """The value of a key in any letter case, or at a path such as `meta.topic`."""
    if path in row:
        return row[path]
    wanted = plain_name(path)
    for key in row:
        if plain_name(key) == wanted:
            return row[key]
    first, dot, rest = path.partition(".")
    inner = cell_at(row, first) if dot else None
    return cell_at(inner, rest) if isinstance(inner, dict) else None


def without(row: Fields, paths: Sequence[str]) -> Fields:
    """A copy of the row that lacks what `cell_at` would find at each path."""
    names = set(map(plain_name, paths))
    kept = {key: value for key, value in row.items() if plain_name(key) not in names}
    for first, dot, rest in (path.partition(".") for path in paths):
        if dot and isinstance(kept.get(first), dict):
            kept[first] = without(kept[first], [rest])
    return kept


def listing(names: Sequence[str], between: str = ", ") -> str:
    shown = between.join(repr(name[:40]) for name in names[:_MOST_LISTED])
    return f"{shown}, ..." if len(names) > _MOST_LISTED else shown or "none"


def flattened(objects: list[Fields]) -> tuple[list[Fields], list[str]]:
    """Label Studio's full export as flat rows, and the questions that were answered.

    A row has an annotated task's data and answers. An object that is no task stays as it is.
    """
    rows: list[Fields] = []
    questions: Fields = {}
    for it in objects:
        if not (isinstance(it.get("data"), dict) and isinstance(it.get("annotations"), list)):
            rows.append(it)
        elif (answers := _answers(it)) is not None:
            rows.append({"id": it.get("id"), **it["data"], **answers})
            questions |= answers
    return rows, list(questions)


def _answers(task: Fields) -> dict[str, list[str]] | None:
    """The choices for each question. None if nobody has annotated the task yet.

    An annotation marked as the ground truth decides. Otherwise a choice counts if at least half
    of the annotations make it. A model's predictions never count.
    """
    annotations = [it for it in _objects(task["annotations"]) if not it.get("was_cancelled")]
    annotations = [it for it in annotations if it.get("ground_truth")] or annotations
    if not annotations:
        return None
    votes: dict[str, Counter[str]] = defaultdict(Counter)
    for result in (it for each in annotations for it in _objects(each.get("result"))):
        if (kind := result.get("type")) in ("choices", "taxonomy"):
            value = result.get("value")
            choices = names_in({kind: value.get(kind)}) if isinstance(value, dict) else []
            votes[str(result.get("from_name", kind))].update(choices)
    return {
        question: [choice for choice, count in counts.items() if 2 * count >= len(annotations)]
        for question, counts in votes.items()
    }


def _objects(value: Any) -> list[Fields]:
    return [it for it in value if isinstance(it, dict)] if isinstance(value, list) else []


def chosen(rows: Rows, wanted: str) -> TopicColumns:
    """`--topic-column`, which may list several with commas between them."""
    listed = "," in wanted and not rows.has(wanted)
    names = [rows.column(name.strip()) for name in (wanted.split(",") if listed else [wanted])]
    return TopicColumns(names, len(names) > 1 and all(_is_flags(rows, name) for name in names))


def by_name(names: Sequence[str], where: str, *, only_sure: bool = False) -> list[str]:
    """The column with the likeliest name, and any that only add a number to that name."""
    found = labels.likeliest_columns(names, _SURE_RANKS if only_sure else None)
    if len(set(map(labels.stem, found))) > 1:
        raise RouterError(
            f"{where}: the topics could be in {listing(found, ' or ')}; choose with --topic-column"
        )
    return found


def find_topics(rows: Rows, options: Options, *, filed: bool) -> TopicColumns | None:
    """As the user chose, or else by name, or else by content. Raises RouterError if in doubt.

    Where a folder has `filed` the rows under a topic, only a sure column overrules it.
    """
    if (wanted := options.topic_column) is not None:
        return None if filed and not rows.table and not rows.has(wanted) else chosen(rows, wanted)
    text = [rows.column(name) for name in options.text_columns]
    if questions := list(rows.questions):
        if named := questions if len(questions) == 1 else by_name(questions, rows.where):
            return TopicColumns(named)
        raise rows.undecided("topics", "--topic-column", questions)
    return _guessed(rows, text, only_sure=filed)


def _guessed(rows: Rows, text: Sequence[str], *, only_sure: bool) -> TopicColumns | None:
    names = list(rows.columns)
    named = by_name(names, rows.where, only_sure=True)
    if named or only_sure:
        are_flags = len(set(map(plain_name, named))) > 1 and all(_is_flags(rows, n) for n in named)
        return TopicColumns(named, are_flags) if named else None
    is_exported = "annotation_id" in names  # by Label Studio
    others = [name for name in _unknown(rows) if name not in text]
    flags = [] if is_exported else _flags(rows, others)
    if named := by_name([name for name in names if name not in flags], rows.where):
        return TopicColumns(named)
    likely = [name for name in others if name not in flags and _holds_labels(rows, name)]
    flagged = sum(any(flag(row.get(name)) for name in flags) for row in rows.rows)
    # Beside another likely column, a few flags may only mean "escalated" and "VIP".
    if flags and (not likely or flagged / len(rows.rows) >= 0.8):
        return _checked(rows, flags)
    if is_exported:
        answers = likely or [name for name in others if not are_long(_texts(rows, name))]
        if len(answers) == 1:
            return TopicColumns(answers)
    return TopicColumns([_by_content(rows, others, likely)]) if rows.table else None


def candidates(rows: Rows) -> list[str]:
    """Every column that could be taken for the topics, those with a usual name first."""
    named = [name for name in rows.filled if labels.stem(name) in TOPIC]
    likely = [name for name in _unknown(rows) if _holds_labels(rows, name)]
    varied = [name for name in likely if len(set(_texts(rows, name))) > 1]
    return list(dict.fromkeys(named + varied))


def _by_content(rows: Rows, others: list[str], likely: list[str]) -> str:
    used = rows.filled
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
    known = TEXT | tables.METADATA_NAMES | _BOOKKEEPING
    return [name for name in rows.filled if plain_name(name) not in known]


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


def _holds_labels(rows: Rows, name: str) -> bool:
    texts = _texts(rows, name)
    is_text = rows.table is not None and name in rows.table.unnamed_text and are_long(texts)
    return are_labels(texts) and not is_text


def _is_far_shorter(rows: Rows, name: str, pair: list[str]) -> bool:
    """Numbers that never repeat are ids."""
    cells = _texts(rows, name)
    are_ids = all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells) > 3
    both = sum(tables.mean_length(_texts(rows, each)) for each in pair)
    return not are_ids and 3 * tables.mean_length(cells) <= both


def _texts(rows: Rows, name: str) -> list[str]:
    return list(map(cell_text, rows.columns[name]))


def records(
    rows: Rows, topics: TopicColumns | Topics, options: Options, reader: Reader
) -> Iterator[Content]:
    """`topics` are either the columns that hold each row's, or those of every row."""
    hidden = topics.names if isinstance(topics, TopicColumns) else []
    text = [rows.column(name) for name in options.text_columns]
    if set(text) & set(hidden):
        raise RouterError(f"{rows.where}: one column cannot hold both the text and the topics")

    def read(row: Fields) -> Message | Refusal:
        row = without(row, hidden)
        if not text:
            return reader.read_record(rows.record(row))
        title = cell_text([cell_at(row, name) for name in text if plain_name(name) in TITLE])
        body = cell_text([cell_at(row, name) for name in text if plain_name(name) not in TITLE])
        metadata = {name: cell for name, cell in row.items() if plain_name(name) in METADATA}
        return reader.read_record(metadata | {"title": title, "message": body})

    kept = rows.rows
    if isinstance(topics, TopicColumns):
        if not (text or options.settings.read.body):
            _refuse_unclear_text(rows, hidden)
        if rows.table:
            kept = [row for row in rows.rows if not row.keys().isdisjoint(hidden)]
            yield from [Skipped("rows that end before the topic")] * (len(rows.rows) - len(kept))
        found = _topics(rows, kept, topics)
    else:
        found = [topics] * len(kept)
    if hidden or rows.table:
        yield from _notes(rows, hidden, text or _columns_read(rows, hidden, read), read, reader)
    yield from map(Record, map(read, kept), found)


def _topics(rows: Rows, kept: list[Fields], columns: TopicColumns) -> list[Topics]:
    cells = {name: [cell_at(row, name) for row in kept] for name in columns.names}
    if columns.are_flags:
        return labels.flagged(cells)
    has_names = not rows.table or rows.table.has_header
    plural = {name: labels.is_plural(name) or not has_names for name in cells}
    try:
        found = [labels.topics_of(column, plural=plural[name]) for name, column in cells.items()]
    except labels.UnevenVectors as error:
        raise RouterError(f"{rows.where}: {error}") from None
    joined = [tuple(dict.fromkeys(sum(each, ()))) for each in zip(*found, strict=True)]
    return labels.in_one_spelling(joined) if rows.table else joined


def _refuse_unclear_text(rows: Rows, hidden: list[str]) -> None:
    if not (table := rows.table) or set(table.named_text).difference(hidden):
        return
    others = [name for name in rows.filled if name not in hidden]
    if not others:
        raise RouterError(f"{rows.where}: has topics, but no column of text")
    text = set(table.unnamed_text).difference(hidden)
    if not text or (len(text) > 1 and table.has_header):
        raise rows.undecided("text", "--text-column", others)


def _columns_read(rows: Rows, hidden: list[str], read: Read) -> list[str]:
    """A column is read if changing one of its cells changes the text that the reader gives."""

    def changed(row: Fields, name: str) -> Fields:
        return row | {name: f"q{row[name]}" if isinstance(row[name], str) else None}

    def is_read(name: str) -> bool:
        probed = islice((row for row in rows.rows if row.get(name)), _PROBED_ROWS)
        return any(_text(read(row)) != _text(read(changed(row, name))) for row in probed)

    names = [name for name in rows.filled if name not in hidden]
    return list(filter(is_read, names[:_PROBED_COLUMNS]))


def _notes(
    rows: Rows, hidden: list[str], text: list[str], read: Read, reader: Reader
) -> Iterator[Note]:
    note = f"text from {listing(text)}"
    if hidden:
        note += f"; topics from {listing(hidden)}"
        if others := [it for it in candidates(rows) if it not in (*hidden, *text)]:
            note += f"; --topic-column could also be {listing(others)}"
    yield Note(note)
    compared = rows.rows[:_COMPARED_ROWS]
    if any(_text(read(row)) != _text(reader.read_record(rows.record(row))) for row in compared):
        yield Note(
            "such a record would be routed on other words than it is trained on; "
            "name its text in the configuration, with read.title and read.body"
        )


def _text(message: Message | Refusal) -> list[str]:
    return f"{message.title} {message.body}".split() if isinstance(message, Message) else []
