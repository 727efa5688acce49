"""Messages to decisions. The Python work is shared by a whole batch."""

import threading
from collections.abc import Sequence
from itertools import pairwise, repeat

import numpy as np

from router.classify.batch import BATCH, make_scratch, run
from router.classify.choice import CONFIDENCE, PROBABILITY, Found
from router.classify.plan import make_plan
from router.classify.texts import Texts, pack
from router.config.settings import Settings
from router.config.thresholds import overridden
from router.decision import Assignment, Decision
from router.modelfile.model import StoredModel
from router.read.message import Message

_DECIDERS = np.array(["accumulator", "random_walk", "forced_choice", "svm"], object)
_BANDS = np.array(["low", "normal", "high"], object)
_STATUSES = np.array(["unrouted", "routed"], object)
_DECIMALS = 4


class Classifier:
    """Safe to share between threads."""

    def __init__(self, model: StoredModel, settings: Settings) -> None:
        self.model = model
        self.plan = make_plan(model, settings)
        self._names = np.array(model.topics, object)
        tuned = model.manifest.machines[settings.skim.machine]
        self._curve = np.array(tuned.confidences), np.array(tuned.priorities)
        own = {
            name: overridden(settings.priority, it.priority) for name, it in settings.topics.items()
        }
        edges = [own.get(name, settings.priority) for name in model.topics]
        self._low = np.array([edge.low for edge in edges])
        self._high = np.array([edge.high for edge in edges])
        self._local = threading.local()

    def classify(self, messages: Sequence[Message]) -> tuple[list[Decision], int]:
        """Return the decisions, and how many of the words read were unknown."""
        decisions, unknown = [], 0
        for first in range(0, len(messages), BATCH):
            batch = messages[first : first + BATCH]
            more, lacking = self.classify_packed([message.id for message in batch], pack(batch))
            decisions += more
            unknown += lacking
        return decisions, unknown

    def classify_packed(self, ids: Sequence[str], texts: Texts) -> tuple[list[Decision], int]:
        if not hasattr(self._local, "scratch"):
            self._local.scratch = make_scratch(self.plan)
        found = run(self.plan, texts, self._local.scratch)
        return self.decisions(ids, found), int(found.words_unknown.sum())

    def decisions(self, ids: Sequence[str], found: Found) -> list[Decision]:
        figures = found.figures.round(_DECIMALS)
        priorities = np.interp(figures[:, CONFIDENCE], *self._curve).round(_DECIMALS)
        assignments = list(
            map(
                Assignment,
                self._names[found.topics].tolist(),
                figures[:, CONFIDENCE].tolist(),
                priorities.tolist(),
                figures[:, PROBABILITY].tolist(),
            )
        )
        routed = found.firsts[1:] > found.firsts[:-1]
        best = found.firsts[:-1][routed]
        topics, priority = found.topics[best], priorities[best]
        outer, bands = np.zeros(len(ids)), np.zeros(len(ids), np.intp)
        outer[routed] = priority
        bands[routed] = np.where(priority >= self._high[topics], 2, priority >= self._low[topics])
        return list(
            map(
                Decision,
                ids,
                _STATUSES[routed.view(np.uint8)].tolist(),
                [assignments[first:end] for first, end in pairwise(found.firsts.tolist())],
                outer.tolist(),
                _BANDS[bands].tolist(),
                _DECIDERS[found.deciders].tolist(),
                repeat(None),
                repeat(None),
                found.words_read.tolist(),
                repeat(self.model.id),
            )
        )
