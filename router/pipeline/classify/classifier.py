"""Messages to decisions."""

import threading
from collections.abc import Sequence

from router.config.settings import Settings
from router.decision import Decision
from router.message import Message
from router.model.contents import StoredModel
from router.pipeline.classify.batch import BATCH, make_scratch, run
from router.pipeline.classify.compiled_model import compile_model
from router.pipeline.classify.grading import Grader
from router.pipeline.classify.openings import shortened
from router.pipeline.classify.skim import Scratch
from router.pipeline.classify.texts import Texts, pack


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
            batch = shortened(messages[first : first + BATCH], self.compiled, self._scratch())
            own, more = self.classify_packed([message.id for message in batch], pack(batch))
            decisions += own
            unknown += more
        return decisions, unknown

    def classify_packed(self, ids: Sequence[str], texts: Texts) -> tuple[list[Decision], int]:
        found = run(self.compiled, texts, self._scratch())
        return self.decisions(ids, found), int(found.words_unknown.sum())

    def _scratch(self) -> Scratch:
        if not hasattr(self._local, "scratch"):
            self._local.scratch = make_scratch(self.compiled)
        scratch: Scratch = self._local.scratch
        return scratch
