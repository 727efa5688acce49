"""A sample of the configured input, as the pool. Nothing there is consumed or changed."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from router.config.settings import Settings
from router.connectors.registry import Connectors
from router.errors import RouterError, TransientError
from router.terminal import printable
from router.training.datasets.example import Example, Options
from router.training.datasets.gather import gather

_MOST = 5000
_FEWEST = 10


def sample_input(settings: Settings, filed: Sequence[Example] = ()) -> list[Example]:
    """Says on standard error what it found. An input that is out of reach gives nothing.

    `filed` are examples from a mailbox's folders. They came by the Inbox, so they are part of it.
    """
    connectors = Connectors(settings)
    if not connectors.source_keys:
        return []
    key, found, faults = f"input.{connectors.source_keys[0]}", [], []
    names = connectors.source.as_data(with_filed=not filed)
    for name in names:
        try:
            found += gather((), [name], Options(settings, newest=_MOST)).examples
        except (RouterError, TransientError, OSError) as error:
            faults.append(str(error).partition("\n")[0])
    if len(found) < _FEWEST:
        cause = faults[0] if faults else f"it holds only {len(found)} messages"
        _say(f"going on without a sample of {key}: {cause}")
        return []
    for fault in faults:
        _say(f"left out of the sample: {fault}")
    kept = sorted(Random(0).sample(range(len(found)), min(len(found), _MOST)))
    _say(f"sampled {len(kept):,} messages from {key}, and changed nothing there")
    return [found[at] for at in kept] + [replace(it, topics=()) for it in filed if it.topics]


def _say(line: str) -> None:
    print(printable(line), file=sys.stderr)
