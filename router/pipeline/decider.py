"""Raw messages to decisions: the one path behind the API, the commands and the daemon."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from router.config.settings import Settings
from router.decision import Decision
from router.message import Message, Refusal
from router.model import store
from router.model.contents import StoredModel
from router.pipeline.classify.classifier import Classifier
from router.pipeline.classify.stories.scan import STORIES, scan
from router.pipeline.read.reader import Reader

_WORTH_A_SCAN = 8  # messages


class Decided(NamedTuple):
    decisions: list[Decision]
    messages: list[Message | Refusal]
    unknown_words: int  # of the words read, those that the model has never seen


class Decider:
    def __init__(self, model: StoredModel, settings: Settings) -> None:
        self.reader = Reader(settings.read)
        self.classifier = Classifier(model, settings)
        self.model_id = model.id
        self.rules = None
        self.topics = model.topics  # every topic that a decision can name
        if settings.rules:
            from router.pipeline.rules.engine import Rules

            self.rules = Rules(settings, model)
            self.topics = tuple(sorted({*model.topics, *self.rules.topics}))
        self._takes_short_cut = not (settings.rules or settings.read.paths())
        tuned = model.manifest.machines[settings.skim.machine]
        self.expected_unknown_share = tuned.unknown_share
        self.expected_fallback_share = tuned.fallback_share

    @classmethod
    def load(cls, model: Path, settings: Settings) -> Self:
        """Ready to run, kernels compiled. Raises a one-line RouterError."""
        decider = cls(store.load(model), settings)
        decider.decide([b"<html><p hidden>Compile</p>the kernels."])
        return decider

    def expect_stories(self) -> None:
        """Compile the short cut now, and not for the first batch of JSON."""
        self.decide_briefly([b"{}"] * _WORTH_A_SCAN)

    def decide(self, raws: Sequence[bytes | str]) -> Decided:
        """One decision for each message, already split. Bad input never raises."""
        messages = self.reader.read_many(raws)
        readable = [message for message in messages if type(message) is Message]
        decisions, unknown = self.classifier.classify(readable)
        if len(readable) < len(messages):
            rest = iter(decisions)
            decisions = [
                self._unreadable(message) if isinstance(message, Refusal) else next(rest)
                for message in messages
            ]
        if self.rules:
            decisions = self.rules.apply(raws, messages, decisions)
        return Decided(decisions, messages, unknown)

    def decide_briefly(self, raws: Sequence[bytes | str]) -> tuple[list[Decision], int]:
        """The decisions and the unknown words of `decide`. Far faster for plain JSON stories."""
        decisions: list[Decision] = []
        if len(raws) < _WORTH_A_SCAN or not self._takes_short_cut:
            decisions, _, unknown = self.decide(raws)
            return decisions, unknown
        unknown, others = 0, []
        for first in range(0, len(raws), STORIES):
            stories = scan(raws[first : first + STORIES])
            others += [first + place for place in stories.others]
            if stories.ids:
                more, lacking = self.classifier.classify_packed(stories.ids, stories.texts)
                decisions += more
                unknown += lacking
        if not others:
            return decisions, unknown
        rest = self.decide([raws[place] for place in others])
        return _interleaved(decisions, rest.decisions, others), unknown + rest.unknown_words

    def _unreadable(self, refusal: Refusal) -> Decision:
        return Decision(
            refusal.id, "unreadable", [], 0.0, "low", None, None, refusal.code, 0, self.model_id
        )


def _interleaved(some: list[Decision], others: list[Decision], places: list[int]) -> list[Decision]:
    """All in one list, with `others` at `places`."""
    merged: list[Decision] = []
    for count, (other, place) in enumerate(zip(others, places, strict=True)):
        merged += some[len(merged) - count : place - count]
        merged.append(other)
    return merged + some[len(merged) - len(others) :]
