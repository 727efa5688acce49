"""Quality against words read, and precision against coverage, on held-out messages."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import yaml
from msgspec.structs import asdict

from router.config.settings import Settings
from router.errors import RouterError
from router.model.contents import Levels, Machine, Manifest, Quality, StoredModel
from router.training.datasets.example import Example
from router.training.train.held_out import SVM_ALONE, HeldOut, Stream, as_given
from router.training.train.levels import Search, Trial

_FRONTIER_POINTS = 10
_PROBABILITIES = (0, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.93, 0.95, 0.97, 0.98, 0.99)


class Point(NamedTuple):
    keys: dict[str, dict[str, object]]  # the configuration that gives it
    quality: Quality


class Tradeoff(NamedTuple):
    budget: float
    svm_alone: Quality
    frontier: list[Point]  # by rising words read
    chosen: Point  # the fewest words inside the budget
    by_probability: list[Point]  # by rising `min_probability`

    def with_precision(self, wanted: float) -> Point:
        """The setting that routes the most and is still that precise."""
        for point in self.by_probability:
            if point.quality.precision >= wanted:
                return point
        best = max(point.quality.precision for point in self.by_probability)
        raise RouterError(f"a precision of {wanted:g} is out of reach; the best is {best:.3f}")


def unseen_by(model: StoredModel, examples: Sequence[Example]) -> Stream:
    return as_given(HeldOut((model, examples)), model.manifest)


def explore(unseen: Stream, manifest: Manifest, machine: Machine, budget: float) -> Tradeoff:
    def point(skim: dict[str, object], min_probability: float) -> Point:
        keys: dict[str, dict[str, object]] = {
            "skim": {"machine": machine, **skim},
            "fallback": {"min_probability": min_probability},
        }
        return Point(keys, unseen.held_out.quality(manifest, Settings.model_validate(keys)))

    search = Search(unseen, manifest, machine)
    with ThreadPoolExecutor(2) as pool:
        trials = search.trials(pool)
    chosen = asdict(search.choose(trials, budget))
    frontier = [point(asdict(levels), 0) for levels in _frontier(trials)]
    # A written `accept` is obeyed whatever the probability, so for precision it stays auto.
    unwritten = {key: value for key, value in chosen.items() if key != "accept"}
    return Tradeoff(
        budget,
        unseen.held_out.quality(manifest, SVM_ALONE),
        sorted(frontier, key=lambda it: it.quality.words_share),
        point(chosen, 0),
        [point(unwritten, least) for least in _PROBABILITIES],
    )


def to_yaml(found: Tradeoff, point: Point) -> str:
    it = point.quality
    comment = (
        f"# On {it.messages:,} held-out messages: micro-F1 {it.micro_f1:.3f} "
        f"(SVM alone {found.svm_alone.micro_f1:.3f}), precision {it.precision:.3f},\n"
        f"# {it.coverage:.1%} routed, {it.words_share:.1%} of the words read.\n"
    )
    return comment + yaml.safe_dump(point.keys, sort_keys=False).rstrip()


def _frontier(trials: list[Trial]) -> list[Levels]:
    """The trials that no cheaper one beats, thinned evenly."""
    best: list[Trial] = []
    for trial in sorted(trials, key=lambda trial: trial.effort):
        if not best or trial.likely_loss < best[-1].likely_loss:
            best.append(trial)
    kept = np.unique(np.linspace(0, len(best) - 1, _FRONTIER_POINTS).round().astype(int))
    return [best[at].levels for at in kept]
