"""Gives a message that is unsure between sibling topics to their parent."""

from collections.abc import Sequence

import numpy as np

from router.config.settings import Settings
from router.decision import DECIMALS, Assignment, Decision
from router.kernels.arrays import Doubles
from router.message import Message, Refusal
from router.pipeline.classify.batch import BATCH, run
from router.pipeline.classify.choice import STRENGTH, Found
from router.pipeline.classify.classifier import OUT_OF_REACH, Classifier
from router.pipeline.classify.texts import pack

_CLEAR_NO = -1.0  # an SVM's score
_SHARPNESS = 7.0  # of the softmax over the SVM's scores; fitted on held-out training posts


class Parents:
    """Safe to share between threads."""

    def __init__(self, classifier: Classifier, settings: Settings) -> None:
        topics = classifier.model.topics
        families = settings.hierarchy.families(topics)
        self._names = sorted(families, key=lambda name: len(families[name]))  # the narrowest first
        self._members = np.array([np.isin(topics, families[it]) for it in self._names]).T
        self._bands = list(map(settings.bands, self._names))
        self._least = settings.hierarchy.min_probability
        self._classifier = classifier
        # Nothing halts early, and the SVM reports every topic that is not a clear no.
        compiled = classifier.compiled
        machines, fallback = compiled.machines, compiled.fallback
        self._scoring = compiled._replace(
            machines=machines._replace(accept=np.full_like(machines.accept, OUT_OF_REACH)),
            fallback=fallback._replace(
                forced=np.zeros_like(fallback.forced),
                threshold=np.full_like(fallback.threshold, _CLEAR_NO),
                passing_probability=np.zeros_like(fallback.passing_probability),
                uses_svm=True,
                exclusive=False,
            ),
        )

    def adopt(self, messages: Sequence[Message | Refusal], decisions: Sequence[Decision]) -> None:
        """Changes the decisions of the unrouted in place."""
        unrouted = [
            (messages[at], it) for at, it in enumerate(decisions) if it.status == "unrouted"
        ]
        for first in range(0, len(unrouted) if self._names else 0, BATCH):
            own_messages, own = zip(*unrouted[first : first + BATCH], strict=True)
            found = run(self._scoring, pack(own_messages), self._classifier.scratch())
            shares = self._probabilities(found) @ self._members
            graded = self._classifier.decisions([it.id for it in own], found)
            for index in np.flatnonzero((shares >= self._least).any(axis=1)).tolist():
                family = int((shares[index] >= self._least).argmax())
                if graded[index].topics:
                    self._give(own[index], graded[index].topics[0], family, shares[index, family])

    def _probabilities(self, found: Found) -> Doubles:
        """By message and topic. One more clear no stands for the message having no topic."""
        scores = np.full((len(found.deciders), len(self._members) + 1), _CLEAR_NO)
        owners = np.repeat(np.arange(len(scores)), np.diff(found.firsts))
        scores[owners, found.topics] = found.figures[:, STRENGTH]
        weights = np.exp(_SHARPNESS * (scores - scores.max(axis=1, keepdims=True)))
        probabilities: Doubles = weights[:, :-1] / weights.sum(axis=1, keepdims=True)
        return probabilities

    def _give(self, decision: Decision, best: Assignment, family: int, probability: float) -> None:
        probability = round(float(probability), DECIMALS)
        parent = Assignment(self._names[family], best.confidence, best.priority, probability)
        decision.status, decision.topics, decision.decided_by = "routed", [parent], "parent"
        decision.priority, decision.band = best.priority, self._bands[family].of(best.priority)
