"""The model's choice when some topics are out of the question."""

import threading
from collections.abc import Collection

from router.config.settings import Settings
from router.decision import Decision
from router.message import Message
from router.model.contents import StoredModel
from router.pipeline.classify.batch import make_scratch, run
from router.pipeline.classify.classifier import Classifier
from router.pipeline.classify.texts import pack

_OUT_OF_REACH = 1e9


class NextBest:
    """Safe to share between threads."""

    def __init__(self, model: StoredModel, settings: Settings) -> None:
        self._classifier = Classifier(model, settings)
        self._columns = {topic: column for column, topic in enumerate(model.topics)}
        self._local = threading.local()

    def decide(self, message: Message, forbidden: Collection[str]) -> Decision:
        """By the usual thresholds, so a message that fits no other topic gets none."""
        compiled = self._classifier.compiled
        if not hasattr(self._local, "scratch"):
            self._local.scratch = make_scratch(compiled)
        columns = [self._columns[topic] for topic in forbidden if topic in self._columns]
        accept, bias = compiled.machines.accept.copy(), compiled.weights.bias.copy()
        accept[columns], bias[columns] = _OUT_OF_REACH, -_OUT_OF_REACH
        compiled = compiled._replace(
            machines=compiled.machines._replace(accept=accept),
            weights=compiled.weights._replace(bias=bias),
        )
        found = run(compiled, pack([message]), self._local.scratch)
        [decision] = self._classifier.decisions([message.id], found)
        # Forced choice goes by neither of those, and `min_probability: 0` takes any score.
        decision.topics = [it for it in decision.topics if it.topic not in forbidden]
        return decision
