"""Raw messages to decisions: the one path behind the API, the commands and the daemon."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from router.config.settings import Settings
from router.decision import Decision
from router.message import Message, Refusal
from router.model import store
from router.model.contents import StoredModel
from router.model.fit import for_model
from router.pipeline.automatic import lower_if_automatic
from router.pipeline.classify.classifier import Classifier
from router.pipeline.classify.texts import pack_encoded
from router.pipeline.read.batches import Batch, BatchReader
from router.pipeline.read.encoded import TITLE


class Decided(NamedTuple):
    decisions: list[Decision]
    messages: Batch
    unknown_words: int  # of the words read, those that the model has never seen


class Decider:
    def __init__(self, model: StoredModel, settings: Settings) -> None:
        self.settings = settings = for_model(settings, model)
        self._batches = BatchReader(settings.read)
        self.reader = self._batches.reader
        self.classifier = Classifier(model, settings)
        self.model_id = model.id
        self.rules = None
        self._parents = None
        self.topics = settings.all_topics(model.topics)  # every topic that a decision can name
        if settings.hierarchy.to_parent:
            from router.pipeline.classify.parents import Parents

            self._parents = Parents(self.classifier, settings)
        if settings.rules:
            from router.pipeline.rules.engine import Rules

            self.rules = Rules(settings, self.classifier)
        tuned = model.manifest.machines[settings.skim.machine]
        self.expected_unknown_share = tuned.unknown_share
        self.expected_fallback_share = tuned.fallback_share

    @classmethod
    def load(cls, model: Path, settings: Settings) -> Self:
        """Raises a one-line RouterError."""
        return cls.ready(store.load(model), settings)

    @classmethod
    def ready(cls, model: StoredModel, settings: Settings) -> Self:
        """With its kernels compiled."""
        decider = cls(model, settings)
        decider.decide([b"<html><p hidden>Compile</p>the kernels."])
        BatchReader.compile()
        return decider

    def decide(self, raws: Sequence[bytes | str]) -> Decided:
        """One decision for each message, already split. Bad input never raises."""
        decided = self.decide_without_rules(raws)
        if self.rules:
            decided.decisions[:] = self.rules.apply(raws, decided.messages, decided.decisions)
        return decided

    def decide_without_rules(self, raws: Sequence[bytes | str]) -> Decided:
        batch = self._batches.read(raws)
        readable = [message for message in batch.read if type(message) is Message]
        of_read, unknown = self.classifier.classify(readable)
        if len(readable) < len(batch.read):
            rest = iter(of_read)
            of_read = [
                self.unreadable(message) if isinstance(message, Refusal) else next(rest)
                for message in batch.read
            ]
        of_filled = []
        for ids, encoded in batch.filled:
            own, more = self.classifier.classify_packed(ids, pack_encoded(encoded))
            of_filled += own
            unknown += more
        decisions = batch.in_order(of_filled, of_read)
        if self._parents:
            self._parents.adopt(batch, decisions)
        titles = batch.each(
            lambda filled: filled.column(TITLE),
            lambda read: [getattr(it, "title", "") for it in read],
        )
        for raw, title, decision in zip(raws, titles, decisions, strict=True):
            if decision.band == "high":
                lower_if_automatic(decision, raw, title)
        return Decided(decisions, batch, unknown)

    def classify(self, messages: Sequence[Message]) -> tuple[list[Decision], int]:
        """The model's own decisions, and how many of the words read were unknown."""
        decisions, unknown = self.classifier.classify(messages)
        if self._parents:
            self._parents.adopt(messages, decisions)
        return decisions, unknown

    def unreadable(self, refusal: Refusal) -> Decision:
        return Decision(
            refusal.id, "unreadable", [], 0.0, "low", None, None, refusal.code, 0, self.model_id
        )
