"""From verdicts or scores to assigned topics, each with its probability."""

import math
from typing import NamedTuple

import numpy as np

from router.kernels.arrays import LANES, Bytes, Doubles, Flags, Floats, Ints, Longs
from router.kernels.compiled import inlined
from router.kernels.instructions import bits, each, first_bit, load
from router.pipeline.classify.machines import Machines, Totals, confidence, leaning

ACCUMULATOR, RANDOM_WALK, FORCED_CHOICE, SVM = range(4)
CONFIDENCE, PROBABILITY, STRENGTH, MARGIN = range(4)  # the columns of `Found.figures`
Figures = tuple[float, float, float, float]
_NO_RIVAL = -1.0  # an SVM's score for a clear no
_WIDEST_MARGIN = 1.0


class Fallback(NamedTuple):
    """Each array has one entry a topic."""

    forced: Flags  # forced choice instead of the SVM; the only one without padding
    threshold: Floats
    passing_probability: Floats  # asked of a topic that passes its threshold
    min_probability: Floats  # asked of the best topic when none passes
    sigmoid: Floats  # topics x 3
    uses_svm: bool
    exclusive: bool


class Found(NamedTuple):
    """A batch's results."""

    firsts: Longs  # message m has the assignments firsts[m] to firsts[m + 1], the best first
    deciders: Bytes  # by message
    words_read: Ints
    words_skimmed: Ints
    words_unknown: Ints
    topics: Ints  # by assignment
    figures: Doubles  # by assignment; the sigmoid turns strength and margin into probability


@inlined
def choose_accepted(
    totals: Totals, machines: Machines, words: int, found: Found, first: int
) -> int:
    """Assign the accepted topics, or none if one of them may not halt here. Return the end."""
    end = first
    for lanes in range(0, len(totals.verdict), LANES):
        accepted = bits(load(totals.verdict, lanes) > each(0))
        while accepted:
            topic, accepted = lanes + first_bit(accepted), accepted & accepted - 1
            figures = _skimmed(totals, machines, topic)
            in_time = machines.min_words[topic] <= words <= machines.max_words[topic]
            is_unsure = figures[PROBABILITY] < machines.min_probability[topic]
            if is_unsure or not (in_time or machines.final):
                return first
            end = _insert(found, first, end, topic, figures)
    return end


@inlined
def choose_by_fallback(
    totals: Totals, machines: Machines, fallback: Fallback, scores: Floats, found: Found, first: int
) -> int:
    best, best_score, second_score = -1, -math.inf, _NO_RIVAL
    for topic in range(len(fallback.forced)):
        if fallback.forced[topic] or scores[topic] <= min(best_score, second_score):
            continue
        second_score = max(second_score, min(best_score, scores[topic]))
        if scores[topic] > best_score:
            best, best_score = topic, scores[topic]

    end = first
    for topic in range(len(fallback.forced)):
        if fallback.forced[topic]:
            settled = totals.verdict[topic] if machines.final else 0
            if settled > 0 or (settled == 0 and leaning(totals, machines, topic) > 0):
                end = _insert(found, first, end, topic, _skimmed(totals, machines, topic))
        elif scores[topic] > fallback.threshold[topic]:
            rival = second_score if topic == best else best_score
            figures = _scored(totals, fallback, topic, scores[topic], rival)
            if figures[PROBABILITY] >= fallback.passing_probability[topic]:
                end = _insert(found, first, end, topic, figures)
    if end == first and best >= 0:
        figures = _scored(totals, fallback, best, best_score, second_score)
        if figures[PROBABILITY] >= fallback.min_probability[best]:
            end = _insert(found, first, end, best, figures)
    return end


@inlined
def _skimmed(totals: Totals, machines: Machines, topic: int) -> Figures:
    strength = math.asinh(np.float64(leaning(totals, machines, topic)))
    margin = confidence(totals, topic)
    return margin, _sigmoid(machines.sigmoid[topic], strength, margin), strength, margin


@inlined
def _scored(totals: Totals, fallback: Fallback, topic: int, score: float, rival: float) -> Figures:
    margin = max(-_WIDEST_MARGIN, min(score - rival, _WIDEST_MARGIN))
    probability = _sigmoid(fallback.sigmoid[topic], score, margin)
    return confidence(totals, topic), probability, np.float64(score), margin


@inlined
def _sigmoid(coefficients: Floats, strength: float, margin: float) -> float:
    logit = coefficients[0] + coefficients[1] * strength + coefficients[2] * margin
    return 1 / (1 + math.exp(-np.float64(logit)))


@inlined
def _insert(found: Found, first: int, end: int, topic: int, figures: Figures) -> int:
    """Keep a message's assignments in descending probability."""
    at = end
    while at > first and found.figures[at - 1, PROBABILITY] < figures[PROBABILITY]:
        found.topics[at] = found.topics[at - 1]
        for column in range(len(figures)):
            found.figures[at, column] = found.figures[at - 1, column]
        at -= 1
    found.topics[at] = topic
    for column in range(len(figures)):
        found.figures[at, column] = figures[column]
    return end + 1
