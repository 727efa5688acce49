"""DATA arguments of every kind, as one dataset."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from router.config.settings import Settings
from router.connectors.registry import Connectors
from router.errors import RouterError, TransientError
from router.training.datasets.example import Dataset, Example, Options
from router.training.datasets.feeds import is_feeds
from router.training.datasets.load import load, report, say, summary

_MAILBOXES = ("imap://", "imaps://")
_KAFKA = "kafka://"
_FEWEST_SAMPLED, _MOST_SAMPLED = 10, 5000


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


def sample_input(settings: Settings, filed: Sequence[Example] = ()) -> list[Example]:
    """A sample of the configured input, as the pool. Nothing there is consumed or changed.

    Says on standard error what it found. An input that is out of reach gives nothing.
    `filed` are examples from a mailbox's folders. They came by the Inbox, so they are part of it.
    """
    connectors = Connectors(settings)
    if not connectors.source_keys:
        return []
    key, found, faults = f"input.{connectors.source_keys[0]}", [], []
    names = connectors.source.as_data(with_filed=not filed)
    for name in names:
        try:
            found += gather((), [name], Options(settings, newest=_MOST_SAMPLED)).examples
        except (RouterError, TransientError, OSError) as error:
            faults.append(str(error).partition("\n")[0])
    if len(found) < _FEWEST_SAMPLED:
        cause = faults[0] if faults else f"it holds only {len(found)} messages"
        say(f"going on without a sample of {key}: {cause}")
        return []
    for fault in faults:
        say(f"left out of the sample: {fault}")
    kept = sorted(Random(0).sample(range(len(found)), min(len(found), _MOST_SAMPLED)))
    say(f"sampled {len(kept):,} messages from {key}, and changed nothing there")
    return [found[at] for at in kept] + [replace(it, topics=()) for it in filed if it.topics]
