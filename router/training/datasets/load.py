"""Labelled data in any form to examples."""

import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from router.errors import RouterError
from router.message import Refusal
from router.pipeline.read.containers import files
from router.pipeline.read.containers.files import Clutter, File, Tree, naming_damage, tree_at
from router.pipeline.read.labels import in_one_spelling
from router.pipeline.read.reader import Reader
from router.terminal import printable
from router.training.datasets import mailbox
from router.training.datasets.contents import Content, contents
from router.training.datasets.example import Collector, Dataset, Note, Options, Skipped
from router.training.datasets.layout import Form, Found, Layout, Placed, form_of

_MOST_REASONS = 12
_MOST_NOTES = 12


def summary(dataset: Dataset, *, labelled: bool = True) -> str:
    examples = dataset.examples
    topics = {topic for example in examples for topic in example.topics}
    line = f"{_counted(len(examples), 'example')} in {_counted(len(topics), 'topic')}"
    if not labelled:
        line = _counted(len(examples), "unlabelled message")
    if several := sum(len(example.topics) > 1 for example in examples):
        line += f", {several:,} with several"
    if labelled and (without := sum(not example.topics for example in examples)):
        line += f", {without:,} with none"
    if undated := sum(bool(example.message.date) and example.time is None for example in examples):
        line += f", {undated:,} with an unclear date"
    if dataset.passed_over.total():
        line += f"; passed over: {reasons(dataset.passed_over)}"
    return line


def report(dataset: Dataset, *, labelled: bool = True) -> None:
    for line in (*notes(dataset), summary(dataset, labelled=labelled)):
        print(printable(line), file=sys.stderr)


def notes(dataset: Dataset) -> list[str]:
    """Which columns were read, and any doubt about them. Files that are alike share a line."""
    lines = []
    for note, names in list(dataset.notes.items())[:_MOST_NOTES]:
        first, *others = dict.fromkeys(names)
        more = f" and {_counted(len(others), 'other file')}" if others else ""
        lines.append(f"{first}{more}: {note}")
    if (rest := len(dataset.notes) - _MOST_NOTES) > 0:
        lines.append(f"and {_counted(rest, 'more note')} on other files")
    topics = [(it,) for it in dict.fromkeys(it for each in dataset.examples for it in each.topics)]
    pairs = zip(topics, in_one_spelling(topics), strict=True)
    if twins := [
        f"{usual!r} and {own!r}" for (own,), same in pairs for usual in same if own != usual
    ]:
        lines.append(f"these look alike, but are separate topics: {', '.join(twins[:_MOST_NOTES])}")
    return lines


def reasons(passed_over: Counter[str]) -> str:
    """The commonest first."""
    ranked = sorted((+passed_over).items(), key=lambda pair: (-pair[1], pair[0]))
    if rest := ranked[_MOST_REASONS:]:
        ranked[_MOST_REASONS:] = [("others", sum(count for _, count in rest))]
    return ", ".join(f"{printable(reason)} ({count:,})" for reason, count in ranked)


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


_NO_TEXT = "messages with no text"
_NO_MESSAGES = {Form.EMPTY: Skipped("empty files"), Form.BINARY: Skipped("files that are not text")}


def load(
    paths: Sequence[str | Path], options: Options | None = None, *, none: Sequence[str | Path] = ()
) -> Dataset:
    """The examples in `paths`, then those in `none`, which belong to no topic."""
    loader = _Loader(options or Options(), none)
    for path in paths:
        loader.add(path, labelled=True)
    for path in none:
        loader.add(path, labelled=False)
    examples = loader.collector.examples()
    if paths and not examples:
        cause = f"; passed over: {reasons(loader.passed_over)}" if loader.passed_over else ""
        if any(reason.startswith((_NO_TEXT, "unreadable")) for reason in loader.passed_over):
            cause += "; --text-column names where a record keeps its text"
        raise RouterError(f"{', '.join(map(str, paths))}: found no labelled messages{cause}")
    return Dataset(examples, loader.passed_over, loader.notes)


class _Loader:
    def __init__(self, options: Options, none: Sequence[str | Path]) -> None:
        self.collector = Collector()
        self.passed_over: Counter[str] = Counter()
        self.notes: dict[str, list[str]] = {}
        self._options = options
        self._none = [Path(path).resolve() for path in none]
        self._reader = Reader(options.reading)

    def add(self, path: str | Path, *, labelled: bool) -> None:
        with tree_at(path) as tree:
            for placed in self._placed(tree, labelled):
                if isinstance(placed, Skipped):
                    self.passed_over[placed.reason] += 1
                    continue
                with naming_damage(placed.file):
                    for record in contents(placed, self._options, self._reader):
                        self._add_record(record, placed, labelled)

    def _placed(self, tree: Tree, labelled: bool) -> Iterator[Placed | Skipped]:
        clutter, found = Clutter(tree), []
        for file in tree.files:
            if labelled and any(map(Path(file.name).resolve().is_relative_to, self._none)):
                continue
            if reason := clutter.reason(file.parts):
                yield Skipped(reason)
            elif isinstance(each := _identified(file, clutter, alone=not tree.root), Skipped):
                yield each
            else:
                found.append(each)
        if labelled:
            yield from Layout(tree.root, clutter, self._options.split).place(found)
        else:
            yield from (Placed(each.file, each.form, (), stray=bool(tree.root)) for each in found)

    def _add_record(self, record: Content, placed: Placed, labelled: bool) -> None:
        if isinstance(record, Skipped):
            self.passed_over[record.reason] += 1
            return
        if isinstance(record, Note):
            self.notes.setdefault(record.text, []).append(placed.file.name)
            return
        content = record.content
        message = self._reader.read(content) if isinstance(content, bytes) else content
        if isinstance(message, Refusal):
            self.passed_over[f"unreadable: {message.code}"] += 1
        elif not (message.title.strip() or message.body.strip() or placed.form == Form.SGML):
            self.passed_over[_NO_TEXT] += 1
        else:
            single = placed.form in (Form.MESSAGE, Form.JSON_OBJECT)
            source = str(Path(placed.file.name).parent) if single else placed.file.name
            self.collector.add(message, record.topics if labelled else (), source)


def _identified(file: File, clutter: Clutter, *, alone: bool) -> Found | Skipped:
    """An unusable file is an error if the user named it, and is otherwise only counted."""
    try:
        with naming_damage(file):
            form = form_of(file)
            surely_mailbox = alone or clutter.is_thunderbird_mailbox(file.parts)
            if form == Form.MBOX and not surely_mailbox and not mailbox.is_mailbox(file):
                form = Form.MESSAGE
    except RouterError:
        if alone:
            raise
        return Skipped("files that cannot be opened")
    if form == Form.BINARY and alone:
        damaged = files.SUFFIX.search(file.name)
        advice = "" if damaged else "; save a table as CSV or .xlsx, and mail as mbox"
        raise RouterError(f"{file.name}: is not text, nor a tar or zip archive{advice}")
    return _NO_MESSAGES.get(form) or Found(file, form, form in (Form.MBOX, Form.FEED))
