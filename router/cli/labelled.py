"""DATA arguments to examples, with a line on what was found."""

import sys
from collections.abc import Sequence
from dataclasses import replace

from router.cli.data_options import Split, data_options
from router.config.settings import Settings
from router.errors import RouterError
from router.terminal import printable
from router.training.datasets.example import Dataset, Example
from router.training.datasets.feeds import is_opml, load_opml
from router.training.datasets.load import load
from router.training.datasets.options import Options
from router.training.datasets.summary import notes, summary

_MAILBOXES = ("imap://", "imaps://")


def load_labelled(
    data: Sequence[str],
    none: Sequence[str] | None,
    settings: Settings,
    text_columns: Sequence[str] | None,
    topic_column: str | None,
    split: Split,
) -> list[Example]:
    options = data_options(settings.read, text_columns, topic_column, split)
    return _reported(_gather(data, none or (), options))


def load_unlabelled(
    data: Sequence[str],
    settings: Settings,
    text_columns: Sequence[str] | None = None,
    split: Split = Split.ALL,
) -> list[Example]:
    """The messages in any form of data. Their labels are neither kept nor read as text."""
    dataset = _gather((), data, data_options(settings.read, text_columns, None, split))
    if not dataset.examples:
        raise RouterError(f"{', '.join(data)}: found no messages; {summary(dataset)}")
    return _reported(dataset)


def _reported(dataset: Dataset) -> list[Example]:
    for line in (*notes(dataset), summary(dataset)):
        print(printable(line), file=sys.stderr)
    return dataset.examples


def _gather(data: Sequence[str], none: Sequence[str], options: Options) -> Dataset:
    """Files are loaded together, so that their copies merge. Mailboxes and feeds are fetched."""
    remote = [name for name in (*data, *none) if name.startswith(_MAILBOXES) or is_opml(name)]
    files, none_files = ([name for name in names if name not in remote] for names in (data, none))
    dataset = load(files, options, none=none_files)
    for name in remote:
        if name.startswith(_MAILBOXES):
            from router.training.datasets.imap import load_imap

            untopical = [it for it in none if it.startswith(_MAILBOXES)]
            fetched = load_imap(name, options.reading, untopical)
        else:
            fetched = load_opml(name, options.reading)
        found = fetched.examples
        dataset.examples += [replace(it, topics=()) for it in found] if name in none else found
        dataset.passed_over += fetched.passed_over
    return dataset
