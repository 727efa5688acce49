"""DATA arguments of every kind, as one dataset."""

from collections.abc import Sequence
from dataclasses import replace

from router.errors import RouterError
from router.training.datasets.example import Dataset, Example, Options
from router.training.datasets.feeds import is_feeds
from router.training.datasets.load import load, report, summary

_MAILBOXES = ("imap://", "imaps://")
_KAFKA = "kafka://"


def gather(data: Sequence[str], none: Sequence[str], options: Options) -> Dataset:
    """The messages of `none` get no topic. Files are loaded together, so that copies merge."""
    remote = [name for name in (*data, *none) if is_remote(name)]
    files, none_files = ([name for name in names if name not in remote] for names in (data, none))
    dataset = load(files, options, none=none_files)
    for name in remote:
        fetched = _fetch(name, none, options)
        found = fetched.examples
        dataset.examples += [replace(it, topics=()) for it in found] if name in none else found
        dataset.passed_over += fetched.passed_over
        dataset.notes |= fetched.notes
    return dataset


def labelled(data: Sequence[str], none: Sequence[str], options: Options) -> list[Example]:
    """Says on standard error what was found."""
    report(dataset := gather(data, none, options))
    return dataset.examples


def unlabelled(data: Sequence[str], options: Options) -> list[Example]:
    """The messages in any form of data. Their labels are neither kept nor read as text."""
    dataset = gather((), data, options)
    if not dataset.examples:
        raise RouterError(f"found no messages: {summary(dataset, labelled=False)}")
    report(dataset, labelled=False)
    return dataset.examples


def is_remote(name: str) -> bool:
    return name.lower().startswith((*_MAILBOXES, _KAFKA)) or is_feeds(name)


def is_mailbox(name: str) -> bool:
    return name.lower().startswith(_MAILBOXES)


def _fetch(name: str, none: Sequence[str], options: Options) -> Dataset:
    if is_mailbox(name):
        from router.training.datasets.imap import load_imap

        return load_imap(name, options.settings, list(filter(is_mailbox, none)), options.newest)
    if name.lower().startswith(_KAFKA):
        from router.training.datasets.kafka import load_kafka

        return load_kafka(name, options, labelled=name not in none)
    from router.training.datasets.feed_examples import load_feeds

    return load_feeds(name, options.reading, labelled=name not in none)
