"""Chooses what `auto` stands for: the fewest words that keep the loss inside a budget."""

import math
from collections.abc import Iterable
from concurrent.futures import Executor
from itertools import product
from typing import NamedTuple

import numpy as np
from msgspec.structs import asdict, replace

from router.config.settings import Settings
from router.config.thresholds import Skim
from router.kernels.arrays import Doubles, Longs
from router.model.contents import Evidence, Levels, Machine, Manifest
from router.pipeline.classify.choice import FORCED_CHOICE
from router.training.train.corpus import OPENING_WORDS
from router.training.train.held_out import SVM_ALONE, Outcome, Stream

BUDGET = 0.004  # of micro-F1, against the SVM alone
_STREAM_BUDGETS = 2  # with off-topic messages, which are only estimated, the budget is wider
NEVER = 1e6  # a level that no total reaches
_STANDARD_ERRORS = 1.5  # the margin kept inside the budget
_SKIM_COST = 0.5  # what skimming a word adds to reading it, in words
_FEWEST_MESSAGES = 40
_WARINESS = 100  # with this many held-out messages, the walk's levels are doubled
_MOST_DOUBT = 2.5
LOOK_AHEAD = 44  # the first half of these count for little
_MIN_WORDS = (10, 15, 20)
_MAX_WORDS = (70, OPENING_WORDS)
_MOST_WORDS = 150

CAUTIOUS = Levels(NEVER, 0.0, 0.0, 0.0, 1, 50)


class Trial(NamedTuple):
    levels: Levels
    loss: float  # of micro-F1, against the SVM alone
    likely_loss: float  # with the margin for chance
    early_share: float
    effort: float
    stream_loss: float  # the same as `loss`, with off-topic messages and the SVM free to refuse


class Search:
    def __init__(self, stream: Stream, manifest: Manifest, machine: Machine) -> None:
        self._stream, self._held_out = stream, stream.held_out
        self._manifest, self._machine = manifest, machine
        self._wanted = np.diff(self._held_out.labels.indptr)
        self._answering = self._tally(self._held_out.run(manifest, SVM_ALONE))
        self._refusing = self._tally(self._held_out.run(manifest, Settings(skim=Skim(max_words=0))))

    def trials(self, pool: Executor) -> list[Trial]:
        return list(pool.map(self.attempt, _grid(self._machine, self._manifest.evidence)))

    def choose(self, trials: list[Trial], budget: float = BUDGET) -> Levels:
        messages = int(np.count_nonzero(self._stream.right))

        def cheapest(among: Iterable[Trial]) -> Trial | None:
            safe = [
                it
                for it in among
                if max(it.likely_loss, it.stream_loss / _STREAM_BUDGETS) <= budget
                and it.early_share
            ]
            return min(safe, key=lambda it: it.effort, default=None)

        if messages < _FEWEST_MESSAGES or not (best := cheapest(trials)):
            return CAUTIOUS
        shorter = [self.attempt(replace(best.levels, max_words=most)) for most in _MAX_WORDS]
        doubt = min(_WARINESS / messages + self._stream.assumed_odds, _MOST_DOUBT)
        return self._tightened((cheapest([*shorter, best]) or best).levels, doubt)

    def _tightened(self, levels: Levels, doubt: float) -> Levels:
        """Few messages can show no loss by luck, and none shows the off-topic ones assumed."""
        if self._machine == "random_walk":
            accept, reject = (
                round(it + (it + 1) * doubt, 2) for it in (levels.accept, levels.reject)
            )
            return replace(levels, accept=accept, reject=reject)
        yes, no = levels.min_confidence, levels.reject_confidence
        yes, no = (round(it + (1 - it) * doubt / 5, 3) for it in (yes, no))
        return replace(levels, min_confidence=yes, reject_confidence=no)

    def attempt(self, levels: Levels) -> Trial:
        """Only the skim is run. Where it does not halt, the SVM's answer is already known."""
        outcome = self._held_out.run(
            self._manifest, settings_for(self._machine, levels, "forced_choice")
        )
        halted = outcome.deciders < FORCED_CHOICE
        skimmed, right, wrong = self._tally(outcome), self._stream.right, self._stream.wrong
        loss, error = self._loss(np.where(halted, skimmed, self._answering), self._answering, right)
        on_stream = np.where(halted, skimmed, self._refusing)
        read = np.where(halted, outcome.words_read, self._held_out.words).sum()
        effort = (read + _SKIM_COST * outcome.words_skimmed.sum()) / max(
            self._held_out.words.sum(), 1
        )
        return Trial(
            levels,
            loss,
            loss + _STANDARD_ERRORS * error,
            float(halted.mean()),
            float(effort),
            self._loss(on_stream, self._refusing, right + wrong)[0],
        )

    def _loss(self, ours: Longs, svm: Longs, weights: Doubles) -> tuple[float, float]:
        """Of micro-F1, with its standard error. `weights` is what each assignment counts for."""
        right = self._stream.right
        wanted = right @ self._wanted
        size = max(weights @ svm[1] + wanted, 1)
        svm_f1 = 2 * right @ svm[0] / size
        loss = svm_f1 - 2 * right @ ours[0] / max(weights @ ours[1] + wanted, 1)
        # Each message's part in the loss, to first order.
        parts = (2 * right * (ours[0] - svm[0]) - svm_f1 * weights * (ours[1] - svm[1])) / size
        return float(loss), math.sqrt((parts**2).sum())

    @staticmethod
    def _tally(outcome: Outcome) -> Longs:
        """Two rows, by message: its right assignments, and all of them."""
        owners = outcome.owners[outcome.correct], outcome.owners
        return np.array([np.bincount(it, minlength=len(outcome.deciders)) for it in owners])


def settings_for(machine: Machine, levels: Levels, scorer: str = "svm") -> Settings:
    fallback = {"scorer": scorer, "min_probability": 0}
    return Settings.model_validate(
        {"skim": {"machine": machine, **asdict(levels)}, "fallback": fallback}
    )


def _grid(machine: Machine, evidence: Evidence) -> list[Levels]:
    if evidence == "log-odds":
        confidences = (0.2, 0.3, 0.4, 0.5, 0.7) if machine == "accumulator" else (0.0,)
        return [
            Levels(level, level, confidence, confidence / 2, 1, OPENING_WORDS)
            for level, confidence in product((10.0, 25.0, 50.0, 100.0), confidences)
        ]
    # Learned evidence is in logits, whatever the data, so one grid serves all.
    if machine == "random_walk":
        walks = product((0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0), (0.5, 1.0, 1.5, 2.0, 3.0), _MIN_WORDS)
        return [
            Levels(yes, no, 0.0, 0.0, least, _MOST_WORDS, LOOK_AHEAD) for yes, no, least in walks
        ]
    leads = product((0.1, 0.15, 0.2, 0.3, 0.4, 0.55), (0.05, 0.15, 0.25))
    return [
        Levels(level, 1.0, yes, no, least, _MOST_WORDS, LOOK_AHEAD)
        for level, (yes, no), least in product((4.0, 8.0, 12.0), leads, _MIN_WORDS)
    ]
