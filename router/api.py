"""The Python interface."""

from collections.abc import Iterable
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Self

from router.connectors.configuration import load
from router.decision import Decision
from router.kernels.allocator import collector_paused
from router.pipeline.decider import Decider
from router.pipeline.read.batches import CHUNK


class Model:
    """A trained model with its thresholds. Get one from `load`; threads may share it."""

    def __init__(self, decider: Decider) -> None:
        self._decider = decider

    @classmethod
    def load(cls, path: str | PathLike[str], config: str | PathLike[str] | None = None) -> Self:
        """Raises `RouterError` when either file is missing or wrong."""
        return cls(Decider.load(Path(path), load(None if config is None else Path(config))))

    @property
    def topics(self) -> tuple[str, ...]:
        return self._decider.topics

    def classify(self, raw: bytes | str) -> Decision:
        return self._decider.decide([raw]).decisions[0]

    def classify_many(self, raws: Iterable[bytes | str]) -> list[Decision]:
        """One decision each, in order. An unreadable message gets one too, and never raises."""
        if isinstance(raws, bytes | str):
            raise TypeError("classify_many takes several messages; use classify for one")
        decisions, waiting = [], iter(raws)
        while batch := list(islice(waiting, CHUNK)):
            with collector_paused():  # searching a batch for cycles would add a tenth
                decisions += self._decider.decide(batch).decisions
        return decisions
