"""Messages to decisions."""

import threading
from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

import numpy as np

from router.config.settings import Settings
from router.config.thresholds import Bands
from router.decision import DECIMALS, Assignment, Decision
from router.kernels.arrays import Bytes, Doubles, Longs
from router.kernels.compiled import inlined, kernel
from router.message import Message
from router.model.contents import StoredModel
from router.pipeline.classify.batch import BATCH, make_scratch, run
from router.pipeline.classify.choice import CONFIDENCE, PROBABILITY, Found
from router.pipeline.classify.compiled_model import compile_model
from router.pipeline.classify.skim import Scratch
from router.pipeline.classify.texts import Texts, pack

_DECIDERS = np.array(["accumulator", "random_walk", "forced_choice", "svm"], object)
_BANDS = ("low", "normal", "high")
_BAND_NAMES = np.array(_BANDS, object)
_STEPS = 10**DECIMALS


class _Scale(NamedTuple):
    priorities: Doubles  # for each confidence from -1 to 1
    bands: Bytes  # a row for each set of edges, with the band of each priority from 0 to 1
    band_rows: Longs  # by topic


class _Grades(NamedTuple):
    """A column for each message's best topic, in order; then one for each further topic."""

    figures: Doubles  # three rows: confidence, priority, probability
    topics: Longs  # -1 for none
    bands: Longs  # only of the best
    owners: Longs  # only of the further ones


class Grader:
    def __init__(self, model: StoredModel, settings: Settings) -> None:
        self._model_id = model.id
        self._names = np.array(model.topics, object)
        tuned = model.manifest.machines[settings.skim.machine]
        confidences = np.arange(-_STEPS, _STEPS + 1) / _STEPS
        priorities = np.interp(confidences, tuned.confidences, tuned.priorities)
        edges = [(it.low, it.high) for it in map(settings.bands, model.topics)]
        distinct = list(dict.fromkeys(edges))
        self._scale = _Scale(
            np.rint(priorities * _STEPS) / _STEPS,
            np.array([_bands_by_priority(*each) for each in distinct]),
            np.array([distinct.index(each) for each in edges]),
        )

    def decisions(self, ids: Sequence[str], found: Found) -> list[Decision]:
        count, room = len(ids), len(ids) + len(found.topics)
        grades = _Grades(np.empty((3, room)), *np.empty((3, room), np.int64))
        used = _grade(found, self._scale, grades)
        confidences, priorities, probabilities = grades.figures[:, :used].tolist()
        names = self._names[grades.topics[:used]].tolist()
        assignments = list(map(Assignment, names, confidences, priorities, probabilities))
        decisions = list(
            map(
                Decision,
                ids,
                repeat("routed"),
                [[best] for best in assignments[:count]],
                priorities,
                _BAND_NAMES[grades.bands[:count]].tolist(),
                _DECIDERS[found.deciders].tolist(),
                repeat(None),
                repeat(None),
                found.words_read.tolist(),
                repeat(self._model_id),
            )
        )
        for owner, further in zip(
            grades.owners[count:used].tolist(), assignments[count:], strict=True
        ):
            decisions[owner].topics.append(further)
        if used > len(found.topics):
            for index in np.flatnonzero(grades.topics[:count] < 0).tolist():
                decisions[index].status, decisions[index].topics = "unrouted", []
        return decisions


@lru_cache(maxsize=16)
def _bands_by_priority(low: float, high: float) -> Bytes:
    band_of = Bands(low=low, high=high).of
    return np.array([_BANDS.index(band_of(step / _STEPS)) for step in range(_STEPS + 1)], np.uint8)


@kernel
def _grade(found: Found, scale: _Scale, grades: _Grades) -> int:
    """Return how many columns are used."""
    used = len(found.deciders)
    for message in range(len(found.deciders)):
        first, end = found.firsts[message], found.firsts[message + 1]
        grades.figures[:, message], grades.topics[message], grades.bands[message] = 0, -1, 0
        if end > first:
            topic, priority = found.topics[first], _fill(found, first, scale, grades, message)
            step = min(max(int(np.rint(priority * _STEPS)), 0), _STEPS)
            grades.bands[message] = scale.bands[scale.band_rows[topic], step]
        for further in range(first + 1, end):
            _fill(found, further, scale, grades, used)
            grades.owners[used], used = message, used + 1
    return used


@inlined
def _fill(found: Found, at: int, scale: _Scale, grades: _Grades, column: int) -> float:
    steps = np.rint(found.figures[at, CONFIDENCE] * _STEPS)
    priority = scale.priorities[min(max(int(steps), -_STEPS), _STEPS) + _STEPS]
    grades.topics[column] = found.topics[at]
    grades.figures[0, column] = steps / _STEPS
    grades.figures[1, column] = priority
    grades.figures[2, column] = np.rint(found.figures[at, PROBABILITY] * _STEPS) / _STEPS
    return float(priority)


class Classifier:
    """Safe to share between threads."""

    def __init__(self, model: StoredModel, settings: Settings) -> None:
        self.model = model
        self.compiled = compile_model(model, settings)
        self.decisions = Grader(model, settings).decisions
        self._local = threading.local()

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

    def scratch(self) -> Scratch:
        """This thread's. It also serves the same model under other thresholds."""
        if not hasattr(self._local, "scratch"):
            self._local.scratch = make_scratch(self.compiled)
        scratch: Scratch = self._local.scratch
        return scratch
