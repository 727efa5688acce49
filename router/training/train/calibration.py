"""Probabilities, priorities and thresholds: all that held-out messages decide."""

from collections.abc import Callable
from concurrent.futures import Executor
from itertools import product

import numpy as np
from msgspec.structs import replace
from scipy.optimize import minimize
from scipy.special import expit

from router.config.settings import Settings
from router.config.thresholds import Fallback, Skim
from router.kernels.arrays import Doubles, Longs
from router.model.contents import MACHINES, Levels, Machine, Manifest, Sigmoid, Tuned
from router.pipeline.classify.choice import CONFIDENCE, FORCED_CHOICE, MARGIN, STRENGTH
from router.training.train.held_out import Outcome, Unseen
from router.training.train.levels import CAUTIOUS, SVM_ALONE, Search, settings_for

# What the coefficients are on most data, and so what little data is drawn towards.
USUAL_SVM: Sigmoid = (0.4, 3.0, 1.5)
USUAL_SKIM: Sigmoid = (0.0, 1.0, 2.0)
EVEN_PRIORITIES = ([-1.0, 1.0], [0.0, 1.0])
_PULL = 1.0
_CURVE_POINTS = 200
_FEWEST_FOR_CURVE = 10
_FEWEST_FOR_THRESHOLDS = 200
_MACRO_SHARE = 0.25
_Bounds = list[tuple[float | None, float | None]]


def svm_sigmoid(candidates: Outcome) -> Sigmoid:
    """Every held-out message has a topic, so a lead over the rest would seem to be all that counts.

    A stream also has messages that fit none, and only a low score shows those. So the
    bounds keep a score of -0.5 with no lead under the default `min_probability`.
    """
    return _platt(candidates, USUAL_SVM, [(None, USUAL_SVM[0]), (USUAL_SVM[1], None), (0, None)])


def skim_sigmoid(skimmed: Outcome) -> Sigmoid:
    return _platt(skimmed, USUAL_SKIM, [(None, None), (0, None), (0, None)])


def _platt(outcome: Outcome, usual: Sigmoid, bounds: _Bounds) -> Sigmoid:
    """Regularized maximum likelihood, with Platt's softened targets."""
    figures, correct = outcome.figures, outcome.correct
    inputs = np.column_stack([np.ones(len(figures)), figures[:, STRENGTH], figures[:, MARGIN]])
    right, wrong = correct.sum(), (~correct).sum()
    targets = np.where(correct, (right + 1) / (right + 2), 1 / (wrong + 2))

    def loss(coefficients: Doubles) -> tuple[float, Doubles]:
        logits, away = (inputs * coefficients).sum(1), coefficients - usual
        value = (np.logaddexp(0, logits) - targets * logits).sum() + _PULL * (away**2).sum() / 2
        return value, (inputs * (expit(logits) - targets)[:, None]).sum(0) + _PULL * away

    intercept, strength, margin = minimize(loss, usual, jac=True, bounds=bounds).x.round(4).tolist()
    return intercept, strength, margin


def priority_curve(confidences: Doubles) -> tuple[list[float], list[float]]:
    """Confidences and their percentiles. Equal confidences share the middle of their ranks."""
    if len(confidences) < _FEWEST_FOR_CURVE:
        return EVEN_PRIORITIES
    ranked = np.sort(confidences.round(4))
    points = np.unique(np.quantile(ranked, np.linspace(0, 1, _CURVE_POINTS), method="nearest"))
    ranks = np.searchsorted(ranked, points, "left") + np.searchsorted(ranked, points, "right")
    curve = {-1.0: 0.0, 1.0: 1.0} | dict(
        zip(points.tolist(), (ranks / 2 / len(ranked)).tolist(), strict=True)
    )
    return sorted(curve), [round(curve[point], 6) for point in sorted(curve)]


def svm_thresholds(candidates: Outcome, wanted: Longs, examples: Longs) -> list[float]:
    """The line, in the log of a topic's size, that gives the best held-out F1.

    A rare topic has too few held-out messages for a threshold of its own.
    """
    if len(candidates.deciders) < _FEWEST_FOR_THRESHOLDS or not wanted.any():
        return [0.0] * len(examples)
    examples = np.maximum(examples, 1)  # a described topic may have none
    size = np.log(examples) - np.average(np.log(examples), weights=examples)
    best = np.diff(candidates.owners, prepend=-1) > 0
    scores, topics = candidates.figures[:, STRENGTH], candidates.topics

    def worth(thresholds: Doubles) -> float:
        taken = best | (scores > thresholds[topics])
        hits = np.bincount(topics[taken & candidates.correct], minlength=len(wanted))
        both = np.bincount(topics[taken], minlength=len(wanted)) + wanted
        macro = np.mean(hits[wanted > 0] / both[wanted > 0])
        return float(hits.sum() / both.sum() + _MACRO_SHARE * macro)

    # Nearest to the plain 0 first, which therefore wins a tie.
    levels, slopes = sorted(np.arange(-8, 5) / 20, key=abs), (0, 0.02, 0.04, 0.06)
    lines = (np.clip(level + slope * size, -0.5, 0.5) for level, slope in product(levels, slopes))
    return [round(threshold, 3) for threshold in max(lines, key=worth).tolist()]


UNTUNED = Tuned(CAUTIOUS, USUAL_SKIM, *EVEN_PRIORITIES)
# For evidence that follows from descriptions, which has the same scale whatever the topics.
DESCRIBED: dict[Machine, Tuned] = {
    "accumulator": replace(UNTUNED, levels=Levels(1.6, 0.01, 0.1, 0.0, 30, 400)),
    "random_walk": replace(UNTUNED, levels=Levels(1.0, 0.01, 0.0, 0.0, 30, 400)),
}
_LOWEST_CANDIDATE = -0.6  # a score under this is never assigned, unless it is the best


def tune(
    unseen: Unseen,
    manifest: Manifest,
    budget: float,
    threads: Executor,
    advance: Callable[[float], None],
) -> Manifest:
    manifest = _tune_svm(unseen, manifest)
    for machine in MACHINES:
        search = Search(unseen, manifest, machine)
        tuned = replace(UNTUNED, levels=search.choose(search.trials(threads), budget))
        manifest = _with(manifest, machine, _calibrate(unseen, manifest, machine, tuned))
        advance(1 / len(MACHINES))
    return manifest


def _tune_svm(unseen: Unseen, manifest: Manifest) -> Manifest:
    lenient = Fallback(threshold=_LOWEST_CANDIDATE, min_probability=0)
    settings = SVM_ALONE.model_copy(update={"fallback": lenient})
    candidates = unseen.on_topic.run(manifest, settings)
    sigmoid = svm_sigmoid(candidates)
    manifest = replace(manifest, svm_sigmoid=sigmoid)
    if manifest.exclusive:
        return manifest
    wanted = np.bincount(unseen.on_topic.labels.indices, minlength=len(manifest.topics))
    thresholds = svm_thresholds(candidates, wanted, np.array(manifest.examples))
    return replace(manifest, svm_thresholds=thresholds)


def _calibrate(unseen: Unseen, manifest: Manifest, machine: Machine, tuned: Tuned) -> Tuned:
    # Forced choices bring in the doubtful cases, which halts alone would never show.
    forced = settings_for(machine, tuned.levels, "forced_choice")
    sigmoid = skim_sigmoid(unseen.on_topic.run(manifest, forced))
    tuned = replace(tuned, sigmoid=sigmoid)
    routed = unseen.on_topic.run(
        _with(manifest, machine, tuned), Settings(skim=Skim(machine=machine))
    )
    confidences, priorities = priority_curve(routed.figures[:, CONFIDENCE])
    return replace(
        tuned,
        confidences=confidences,
        priorities=priorities,
        unknown_share=float(routed.words_unknown.sum() / max(routed.words_read.sum(), 1)),
        fallback_share=float(np.mean(routed.deciders >= FORCED_CHOICE)),
    )


def _with(manifest: Manifest, machine: Machine, tuned: Tuned) -> Manifest:
    return replace(manifest, machines={**manifest.machines, machine: tuned})
