"""Chooses what `auto` stands for: the fewest words that keep the loss inside a budget."""

import math
from collections.abc import Iterable
from concurrent.futures import Executor
from itertools import product
from typing import NamedTuple

import numpy as np
from msgspec.structs import asdict, replace

from router.config.settings import Settings
from router.config.thresholds import Fallback, Skim
from router.kernels.arrays import Longs
from router.model.contents import Evidence, Levels, Machine, Manifest
from router.pipeline.classify.choice import FORCED_CHOICE
from router.training.train.corpus import OPENING_WORDS
from router.training.train.held_out import Outcome, Unseen

BUDGET = 0.004  # of micro-F1, against the SVM alone
_OFF_TOPIC_COST = 0.5  # filing all off-topic messages is as bad as reading this share more words
NEVER = 1e6  # a level that no total reaches
_STANDARD_ERRORS = 1.5  # the margin kept inside the budget
_SKIM_COST = 0.5  # what skimming a word adds to reading it, in words
_FEWEST_MESSAGES = 40
_WARINESS = 100  # with this many held-out messages, the walk's levels are doubled
_MIN_WORDS = (10, 15, 20)
_MAX_WORDS = (30, 45, 60, 80)

SVM_ALONE = Settings(skim=Skim(max_words=0), fallback=Fallback(min_probability=0))
CAUTIOUS = Levels(NEVER, 0.0, 0.0, 0.0, 1, 50)


class Trial(NamedTuple):
    levels: Levels
    loss: float  # of micro-F1, against the SVM alone
    likely_loss: float  # with the margin for chance
    early_share: float
    effort: float
    off_topic_share: float  # of the messages that fit no topic, those that a machine files


class Search:
    def __init__(self, unseen: Unseen, manifest: Manifest, machine: Machine) -> None:
        self._held_out, self._off_topic = unseen
        self._manifest, self._machine = manifest, machine
        self._svm_hits, self._svm_assigned = self._tally(self._held_out.run(manifest, SVM_ALONE))

    def trials(self, pool: Executor) -> list[Trial]:
        return list(pool.map(self.attempt, _grid(self._machine, self._manifest.evidence)))

    def choose(self, trials: list[Trial], budget: float = BUDGET) -> Levels:
        messages = len(self._held_out.words)

        def cheapest(among: Iterable[Trial]) -> Trial | None:
            safe = [t for t in among if t.likely_loss <= budget and t.early_share > 0]
            return min(
                safe, key=lambda t: t.effort + _OFF_TOPIC_COST * t.off_topic_share, default=None
            )

        if messages < _FEWEST_MESSAGES or not (best := cheapest(trials)):
            return CAUTIOUS
        shorter = [self.attempt(replace(best.levels, max_words=most)) for most in _MAX_WORDS]
        return self._tightened((cheapest([*shorter, best]) or best).levels, _WARINESS / messages)

    def _tightened(self, levels: Levels, doubt: float) -> Levels:
        """Few messages can show no loss by luck, so the fewer there are, the higher the bar."""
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
        hits, assigned = self._tally(outcome)
        hits = np.where(halted, hits, self._svm_hits)
        assigned = np.where(halted, assigned, self._svm_assigned)
        wanted = self._held_out.labels.nnz
        size = max(self._svm_assigned.sum() + wanted, 1)
        svm_f1 = 2 * self._svm_hits.sum() / size
        loss = svm_f1 - 2 * hits.sum() / max(assigned.sum() + wanted, 1)
        # Each message's part in the loss, to first order.
        parts = (2 * (hits - self._svm_hits) - svm_f1 * (assigned - self._svm_assigned)) / size
        read = np.where(halted, outcome.words_read, self._held_out.words).sum()
        return Trial(
            levels,
            float(loss),
            float(loss + _STANDARD_ERRORS * math.sqrt((parts**2).sum())),
            float(halted.mean()),
            float(
                (read + _SKIM_COST * outcome.words_skimmed.sum())
                / max(self._held_out.words.sum(), 1)
            ),
            self._off_topic_share(levels),
        )

    def _off_topic_share(self, levels: Levels) -> float:
        if self._off_topic is None:
            return 0.0
        outcome = self._off_topic.run(
            self._manifest, settings_for(self._machine, levels, "forced_choice")
        )
        hits, _ = self._tally(outcome)
        return float(np.mean((outcome.deciders < FORCED_CHOICE) & (hits == 0)))

    @staticmethod
    def _tally(outcome: Outcome) -> tuple[Longs, Longs]:
        messages = len(outcome.deciders)
        hits = np.bincount(outcome.owners[outcome.correct], minlength=messages)
        return hits, np.bincount(outcome.owners, minlength=messages)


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
        return [Levels(yes, no, 0.0, 0.0, least, OPENING_WORDS) for yes, no, least in walks]
    leads = product((0.1, 0.15, 0.2, 0.3, 0.4, 0.55), (0.05, 0.15, 0.25))
    return [
        Levels(level, 1.0, yes, no, least, OPENING_WORDS)
        for level, (yes, no), least in product((4.0, 8.0, 12.0), leads, _MIN_WORDS)
    ]
