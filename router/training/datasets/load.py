"""Labelled data in any form to examples."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from router.errors import RouterError
from router.message import Refusal
from router.pipeline.read.containers import packed
from router.pipeline.read.containers.clutter import Clutter
from router.pipeline.read.containers.files import File, Tree, naming_damage, tree_at
from router.pipeline.read.reader import Reader
from router.training.datasets import mailbox
from router.training.datasets.contents import Content, contents
from router.training.datasets.copies import Collector
from router.training.datasets.example import Dataset
from router.training.datasets.forms import Form, form_of
from router.training.datasets.layout import Found, Layout, Placed
from router.training.datasets.options import Options
from router.training.datasets.record import Note, Skipped
from router.training.datasets.summary import reasons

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
        damaged = packed.SUFFIX.search(file.name)
        advice = "" if damaged else "; save a table as CSV or .xlsx, and mail as mbox"
        raise RouterError(f"{file.name}: is not text, nor a tar or zip archive{advice}")
    return _NO_MESSAGES.get(form) or Found(file, form, form in (Form.MBOX, Form.FEED))
