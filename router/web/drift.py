"""Where the mix of topics changed among the kept messages, and what came with the change."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from router.message import Message
from router.review_store.schema import NO_TOPIC, Kept
from router.review_store.store import KeptMessages
from router.terminal import printable
from router.training.recurring import recurring_passages

_SAMPLE = 3000
_FEWEST = 40  # messages on each side of a change
_LEAST_CHANGE = 0.15  # in a topic's share of the messages
_STANDARD_ERRORS = 5.0  # many, since every topic is tried at every moment
_MOST_READ = 400
_LEAST_SHARE = 0.15  # of the topic's later messages, for a cause
_RARER = 5  # a cause must have been this many times rarer before the change


class Passage(NamedTuple):
    text: str
    share: float  # of the topic's later messages

    @property
    def quoted(self) -> str:
        """As a YAML string, to paste into the configuration."""
        return json.dumps(printable(self.text), ensure_ascii=False)


class Drift(NamedTuple):
    since: float
    shares: list[tuple[str, float, float]]  # each topic's, before and after; the most risen first
    passage: Passage | None
    subject: Passage | None
    has_new_model: bool


def find_drift(store: KeptMessages, named_now: Callable[[str], str]) -> Drift | None:
    """The clearest change in the stream's own past. Unrouted messages count as one more topic."""
    last, total = store.last_number(), store.volume().total
    numbers = range(last, max(last - total, 0), -(1 + total // _SAMPLE))
    sample = [it for it in store.several(numbers) if it.has_text]
    sample.sort(key=lambda it: (it.routing.time, it.number))
    if len(sample) < 2 * _FEWEST:
        return None
    best = [named_now(it.routing.topics[0]) if it.routing.topics else NO_TOPIC for it in sample]
    topics = [topic for topic, count in Counter(best).items() if count >= _LEAST_CHANGE * _FEWEST]
    if not topics:
        return None
    running = np.cumsum([[it == topic for it in best] for topic in topics], axis=1)
    sizes = np.arange(_FEWEST, len(best) - _FEWEST + 1)  # of the earlier side
    before = running[:, sizes - 1] / sizes
    after = (running[:, -1:] - running[:, sizes - 1]) / (len(best) - sizes)
    overall = running[:, -1:] / len(best)
    error = np.sqrt(overall * (1 - overall) * (1 / sizes + 1 / (len(best) - sizes))) + 1e-9
    clarity = np.where(abs(after - before) >= _LEAST_CHANGE, abs(after - before) / error, 0)
    if clarity.max() < _STANDARD_ERRORS:
        return None
    at = int(clarity.max(0).argmax())
    shares = list(zip(topics, before[:, at].tolist(), after[:, at].tolist(), strict=True))
    shares.sort(key=lambda it: it[1] - it[2])
    cut, risen = int(sizes[at]), shares[0][0]
    of_risen = [it for it, own in zip(sample[cut:], best[cut:], strict=True) if own == risen]
    earlier, later = _read(store, sample[:cut]), _read(store, of_risen)
    models = [
        Counter(it.routing.model for it in side).most_common(1)[0][0]
        for side in (sample[:cut][-_FEWEST:], sample[cut:][:_FEWEST])
    ]
    return Drift(
        sample[cut].routing.time,
        [it for it in shares if abs(it[2] - it[1]) >= _LEAST_CHANGE / 3],
        _new_passage(earlier, later),
        _new_subject(earlier, later),
        has_new_model=models[0] != models[1],
    )


def _read(store: KeptMessages, kept: Sequence[Kept]) -> list[Message]:
    return [*store.with_texts(kept[:: 1 + len(kept) // _MOST_READ]).values()]


def _new_passage(earlier: list[Message], later: list[Message]) -> Passage | None:
    old, new = ([" ".join(it.body.split()) for it in side] for side in (earlier, later))
    for text in recurring_passages([], later, own_runs=0):
        found = Passage(text, sum(text in it for it in new) / len(new))
        if _is_new(found, sum(text in it for it in old) / max(len(old), 1)):
            return found
    return None


def _new_subject(earlier: list[Message], later: list[Message]) -> Passage | None:
    """Subjects that differ only in their numbers are one."""
    old, new = (
        Counter(re.sub(r"\d+", "#", it.title.strip()) for it in side) for side in (earlier, later)
    )
    for title, count in new.most_common(5):
        found = Passage(title, count / len(later))
        if title and _is_new(found, old[title] / max(len(earlier), 1)):
            return found
    return None


def _is_new(found: Passage, earlier_share: float) -> bool:
    return found.share >= max(_LEAST_SHARE, _RARER * earlier_share)
