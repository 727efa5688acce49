"""Messages to decisions."""

import threading
from collections.abc import Sequence
from itertools import repeat

import numpy as np

from router.config.settings import Settings
from router.decision import DECIMALS, Assignment, Decision
from router.kernels.arrays import Doubles, Longs
from router.kernels.compiled import kernel
from router.message import Message
from router.model.contents import StoredModel
from router.pipeline.classify.batch import BATCH, make_scratch, run
from router.pipeline.classify.choice import CONFIDENCE, PROBABILITY, Found
from router.pipeline.classify.compiled_model import compile_model
from router.pipeline.classify.skim import Scratch
from router.pipeline.classify.texts import Texts, pack

_DECIDERS = np.array(["accumulator", "random_walk", "forced_choice", "svm"], object)
_BANDS = np.array(["low", "normal", "high"], object)
_STEPS = 10**DECIMALS
OUT_OF_REACH = 1e9  # as a threshold


class Classifier:
    """Safe to share between threads."""

    def __init__(self, model: StoredModel, settings: Settings) -> None:
        self.model, self.compiled = model, compile_model(model, settings)
        self._local = threading.local()
        self._names = np.array(model.topics, object)
        self._edges = np.array([(it.low, it.high) for it in map(settings.bands, model.topics)])
        tuned = model.manifest.machines[settings.skim.machine]
        confidences = np.arange(-_STEPS, _STEPS + 1) / _STEPS
        priorities = np.interp(confidences, tuned.confidences, tuned.priorities)
        self._priorities = priorities.round(DECIMALS)  # for each confidence from -1 to 1

    def classify(self, messages: Sequence[Message]) -> tuple[list[Decision], int]:
        """Return the decisions, and how many of the words read were unknown."""
        decisions, unknown = [], 0
        for first in range(0, len(messages), BATCH):
            batch = messages[first : first + BATCH]
            own, more = self.classify_packed([message.id for message in batch], pack(batch))
            decisions += own
            unknown += more
        return decisions, unknown

    def classify_packed(self, ids: Sequence[str], texts: Texts) -> tuple[list[Decision], int]:
        found = run(self.compiled, texts, self.scratch())
        return self.decisions(ids, found), int(found.words_unknown.sum())

    def decisions(self, ids: Sequence[str], found: Found) -> list[Decision]:
        count, room = len(ids), len(ids) + len(found.topics)
        figures, places = np.zeros((3, room)), np.zeros((3, room), np.int64)
        used = _grade(found, self._priorities, self._edges, figures, places)
        topics, bands, owners = places[:, :used]
        confidences, priorities, probabilities = figures[:, :used].tolist()
        names = self._names[topics].tolist()
        assignments = list(map(Assignment, names, confidences, priorities, probabilities))
        decisions = list(
            map(
                Decision,
                ids,
                repeat("routed"),
                [[best] for best in assignments[:count]],
                priorities,
                _BANDS[bands].tolist(),
                _DECIDERS[found.deciders].tolist(),
                repeat(None),
                repeat(None),
                found.words_read.tolist(),
                repeat(self.model.id),
            )
        )
        for owner, further in zip(owners[count:].tolist(), assignments[count:], strict=True):
            decisions[owner].topics.append(further)
        for index in (found.firsts[1:] == found.firsts[:-1]).nonzero()[0].tolist():
            decisions[index].status, decisions[index].topics = "unrouted", []
        return decisions

    def scratch(self) -> Scratch:
        """This thread's. It also serves the same model under other thresholds."""
        if not hasattr(self._local, "scratch"):
            self._local.scratch = make_scratch(self.compiled)
        scratch: Scratch = self._local.scratch
        return scratch


@kernel
def _grade(
    found: Found, priorities: Doubles, edges: Doubles, figures: Doubles, places: Longs
) -> int:
    """Fill a column for each message's best topic, then for each further one. Return how many.

    The rows are confidence, priority and probability; and topic, band and message.
    """
    used = len(found.deciders)
    for message in range(len(found.deciders)):
        for at in range(found.firsts[message], found.firsts[message + 1]):
            column, used = (message, used) if at == found.firsts[message] else (used, used + 1)
            topic, steps = found.topics[at], np.rint(found.figures[at, CONFIDENCE] * _STEPS)
            priority = priorities[min(max(int(steps), -_STEPS), _STEPS) + _STEPS]
            figures[0, column], figures[1, column] = steps / _STEPS, priority
            figures[2, column] = np.rint(found.figures[at, PROBABILITY] * _STEPS) / _STEPS
            band = 2 if priority >= edges[topic, 1] else int(priority >= edges[topic, 0])
            places[0, column], places[1, column], places[2, column] = topic, band, message
    return used
