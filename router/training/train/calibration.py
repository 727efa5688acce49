"""Probabilities, priorities and thresholds: all that held-out messages decide."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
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
from router.training.train.held_out import SVM_ALONE, HeldOut, Outcome, Stream
from router.training.train.levels import CAUTIOUS, LOOK_AHEAD, Search, settings_for


def logistic(
    inputs: Doubles, right: Doubles, wrong: Doubles, usual: Sequence[float], pull: float = 1.0
) -> Doubles:
    """A row stands for so many `right` cases and so many `wrong`. No usual slope turns negative."""
    weights = right + wrong

    def loss(coefficients: Doubles) -> tuple[float, Doubles]:
        logits, away = np.einsum("ij,j", inputs, coefficients), coefficients - usual
        value = (weights * np.logaddexp(0, logits) - right * logits).sum()
        slopes = np.einsum("ij,i", inputs, weights * expit(logits) - right)
        return value + pull * (away**2).sum() / 2, slopes + pull * away

    bounds = [(0 if at and it > 0 else None, None) for at, it in enumerate(usual)]
    return np.asarray(minimize(loss, usual, jac=True, bounds=bounds).x)


def platt(
    scores: Sequence[Doubles],
    right: Doubles,
    wrong: Doubles,
    usual: Sequence[float],
    pull: float = 1.0,
) -> list[float]:
    """The intercept, then a slope for each of the `scores`, by Platt's softened targets."""
    targets = right * (right.sum() + 1) / (right.sum() + 2) + wrong / (wrong.sum() + 2)
    inputs = np.column_stack([np.ones(len(right)), *scores])
    return list(map(float, logistic(inputs, targets, right + wrong - targets, usual, pull)))


# What the coefficients are on most data, and so what little data is drawn towards.
USUAL_SVM: Sigmoid = (0.4, 3.0, 1.5)
USUAL_SKIM: Sigmoid = (0.0, 1.0, 2.0)
EVEN_PRIORITIES = ([-1.0, 1.0], [0.0, 1.0])
_NO_SCORES, _NO_SCORE_SHARE = np.array([0.05, 0.15, 0.25]), 0.01
_CURVE_POINTS = 200
_FEWEST_FOR_CURVE = 10
_FEWEST_FOR_THRESHOLDS = 200
_MACRO_SHARE = 0.25
_OFFSET_PULL, _OFFSET_STEPS, _FEWEST_FOR_OFFSET = 3.0, 20, 100


def svm_sigmoid(candidates: Outcome, stream: Stream) -> Sigmoid:
    """Few examples give low scores, so they are measured against the usual one."""
    usual, figures = stream.usual_score, candidates.figures
    strengths, margins = (figures[:, STRENGTH] + 1) / usual - 1, figures[:, MARGIN] / usual
    right, wrong = _weights(candidates, stream)
    # However well the topics cover the stream, a text with next to no score fits none.
    weight = np.full(len(_NO_SCORES), 1 + _NO_SCORE_SHARE * right.sum())
    weight += stream.assumed_below / len(weight)
    intercept, strength, margin = platt(
        [np.append(strengths, _NO_SCORES - 1), np.append(margins, _NO_SCORES)],
        np.append(right, 0 * weight),
        np.append(wrong, weight),
        USUAL_SVM,
    )
    return _rounded(intercept + strength / usual - strength, strength / usual, margin / usual)


def offsets(candidates: Outcome, stream: Stream, manifest: Manifest) -> dict[str, float]:
    """At the same score, a catch-all folder is right far less often than one for a customer."""
    logits = manifest.svm_sigmoid[0] + candidates.figures[:, STRENGTH:] @ manifest.svm_sigmoid[1:]
    # A described topic with few examples would seem mostly wrong, since its messages are absent.
    is_absent = np.isin(manifest.topics, [*manifest.descriptions]) & (not stream.by_guesses)
    is_absent &= np.array(manifest.examples) < _FEWEST_FOR_OFFSET
    right, wrong = np.array(_weights(candidates, stream)) * ~is_absent[candidates.topics]
    found, common = np.zeros(len(manifest.topics)), 0.0
    total = partial(np.bincount, candidates.topics, minlength=len(found))
    steepest = total(right + wrong) / 4 + _OFFSET_PULL
    for _ in range(_OFFSET_STEPS):
        errors = right - (right + wrong) * expit(logits + common + found[candidates.topics])
        found += (total(errors) - _OFFSET_PULL * found) / steepest
        # What all topics share is left out, since the sigmoid is cautious on purpose.
        shared = np.average(found, weights=steepest)
        found, common = found - shared, common + shared
    return dict(zip(manifest.topics, np.where(is_absent, 0, found).round(3).tolist(), strict=True))


def skim_sigmoid(skimmed: Outcome, stream: Stream) -> Sigmoid:
    strengths, margins = skimmed.figures[:, STRENGTH], skimmed.figures[:, MARGIN]
    return _rounded(*platt([strengths, margins], *_weights(skimmed, stream), USUAL_SKIM))


def _weights(outcome: Outcome, stream: Stream) -> tuple[Doubles, Doubles]:
    """By assignment: how many right ones it stands for, and how many wrong."""
    right = stream.hits(outcome)
    return right, np.maximum(stream.weights[outcome.owners] - right, 0)


def _rounded(intercept: float, strength: float, margin: float) -> Sigmoid:
    return round(intercept, 4), round(strength, 4), round(margin, 4)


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
    "accumulator": replace(UNTUNED, levels=Levels(1.6, 0.01, 0.1, 0.0, 30, 400, LOOK_AHEAD)),
    "random_walk": replace(UNTUNED, levels=Levels(1.0, 0.01, 0.0, 0.0, 30, 400, LOOK_AHEAD)),
}
_LEAST_UNKNOWN = 0.01
_LOWEST_CANDIDATE = -0.6  # a score under this is never assigned, unless it is the best


def tune(
    stream: Stream,
    manifest: Manifest,
    budget: float,
    threads: Executor,
    advance: Callable[[float], None],
) -> Manifest:
    has_levels = manifest.machines == DESCRIBED
    read = stream.held_out.run(manifest, SVM_ALONE)
    unknown = float(np.mean(read.words_unknown / np.maximum(read.words_read, 1)))
    # Word vectors make the held-out words known, and then the share cannot be measured.
    if manifest.svm == "tf-idf" and unknown > _LEAST_UNKNOWN:
        manifest = replace(manifest, usual_unknown=round(unknown, 4))
    manifest = _tune_svm(stream, manifest)
    for machine in MACHINES:
        tuned = manifest.machines[machine]
        if not has_levels:
            search = Search(stream, manifest, machine)
            tuned = replace(tuned, levels=search.choose(search.trials(threads), budget))
        manifest = _with(manifest, machine, _calibrate(stream, manifest, machine, tuned))
        advance(1 / len(MACHINES))
    return manifest


def _tune_svm(stream: Stream, manifest: Manifest) -> Manifest:
    lenient = Fallback(threshold=_LOWEST_CANDIDATE, min_probability=0)
    settings = SVM_ALONE.model_copy(update={"fallback": lenient})
    candidates = stream.held_out.run(manifest, settings)
    manifest = replace(manifest, svm_sigmoid=svm_sigmoid(candidates, stream))
    manifest = replace(manifest, offsets=offsets(candidates, stream, manifest))
    if manifest.exclusive:
        return manifest
    wanted = np.bincount(stream.held_out.labels.indices, minlength=len(manifest.topics))
    thresholds = svm_thresholds(candidates, wanted, np.array(manifest.examples))
    return replace(manifest, svm_thresholds=thresholds)


def _calibrate(stream: Stream, manifest: Manifest, machine: Machine, tuned: Tuned) -> Tuned:
    # Forced choices bring in the doubtful cases, which halts alone would never show.
    forced = settings_for(machine, tuned.levels, "forced_choice")
    tuned = replace(tuned, sigmoid=skim_sigmoid(stream.held_out.run(manifest, forced), stream))
    return with_priorities(stream.held_out, _with(manifest, machine, tuned), machine)


def with_priorities(held_out: HeldOut, manifest: Manifest, machine: Machine) -> Tuned:
    routed = held_out.run(manifest, Settings(skim=Skim(machine=machine)))
    confidences, priorities = priority_curve(routed.figures[:, CONFIDENCE])
    return replace(
        manifest.machines[machine],
        confidences=confidences,
        priorities=priorities,
        unknown_share=float(routed.words_unknown.sum() / max(routed.words_read.sum(), 1)),
        fallback_share=float(np.mean(routed.deciders >= FORCED_CHOICE)),
    )


def _with(manifest: Manifest, machine: Machine, tuned: Tuned) -> Manifest:
    return replace(manifest, machines={**manifest.machines, machine: tuned})
