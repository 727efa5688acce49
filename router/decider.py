"""Raw messages to decisions: the one path behind the API, the commands and the daemon."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from router.config.settings import Settings
from router.decision import Decision
from router.read.message import Message, Refusal


class Decided(NamedTuple):
    decisions: list[Decision]
    messages: list[Message | Refusal]
    unknown_words: int  # of the words read, those that the model has never seen


class Decider:
    model_id: str
    topics: tuple[str, ...]  # every topic that a decision can name
    expected_unknown_share: float  # of the words read, on held-out training data
    expected_fallback_share: float  # of the messages, on held-out training data

    @classmethod
    def load(cls, model: Path, settings: Settings) -> Self:
        """Ready to run, kernels compiled. Raises a one-line RouterError."""
        raise NotImplementedError

    def decide(self, raws: Sequence[bytes | str]) -> Decided:
        """One decision for each message, already split. Bad input never raises."""
        raise NotImplementedError
