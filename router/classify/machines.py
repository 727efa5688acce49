"""The accumulator and the random walk: one machine a topic, fed one word at a time."""

from typing import NamedTuple

import numpy as np

from router.arrays import Floats, Ints
from router.compiled import inlined
from router.modelfile.model import Weights

_ZERO = np.float32(0)


class Machines(NamedTuple):
    """Each array has one entry a topic."""

    walks: Floats  # 1 for a random walk, 0 for an accumulator
    offset: Floats  # the walk's prior; 0 for an accumulator
    accept: Floats
    reject: Floats
    accept_confidence: Floats  # below -1 when it is not asked for
    reject_confidence: Floats
    min_words: Ints
    max_words: Ints
    min_probability: Floats
    sigmoid: Floats  # topics x 3
    first_word: int  # the least of `min_words`
    last_word: int  # the greatest of `max_words`
    final: bool  # the paper's way: a repeated word counts again, and a verdict is never revised


class Totals(NamedTuple):
    for_: Floats
    against: Floats
    verdict: Ints  # 1, -1, or 0 while there is none
    stopped_at: Ints  # the word at which a final verdict fell


@inlined
def reset(totals: Totals, weights: Weights) -> None:
    for topic in range(len(weights.start)):
        totals.for_[topic] = max(weights.start[topic], _ZERO)
        totals.against[topic] = max(-weights.start[topic], _ZERO)
        totals.verdict[topic] = 0


@inlined
def add_evidence(totals: Totals, weights: Weights, row: int, gain: np.float32) -> None:
    rare = row - len(weights.evidence)
    if rare < 0:
        evidence = weights.evidence[row]
        for topic in range(len(evidence)):
            _add(totals, topic, gain * evidence[topic])
    else:
        for at in range(weights.rare_topics.shape[1]):
            _add(totals, weights.rare_topics[rare, at], gain * weights.rare_evidence[rare, at])


@inlined
def add_to_undecided(totals: Totals, weights: Weights, row: int, gain: np.float32) -> None:
    evidence = weights.evidence[row]
    for topic in range(len(evidence)):
        _add(totals, topic, gain * evidence[topic] * np.float32(totals.verdict[topic] == 0))


@inlined
def _add(totals: Totals, topic: int, evidence: np.float32) -> None:
    totals.for_[topic] += evidence if evidence > _ZERO else _ZERO
    totals.against[topic] -= evidence if evidence < _ZERO else _ZERO


@inlined
def leaning(totals: Totals, machines: Machines, topic: int) -> np.float32:
    """The walk's position, or by how much the accumulator's `for` leads."""
    return np.float32(totals.for_[topic] - totals.against[topic] + machines.offset[topic])


@inlined
def confidence(totals: Totals, topic: int) -> float:
    mass = totals.for_[topic] + totals.against[topic]
    return (totals.for_[topic] - totals.against[topic]) / np.float64(mass) if mass > 0 else 0.0


@inlined
def verdict(totals: Totals, machines: Machines, topic: int) -> np.int32:
    """Written without branches, so that a loop over topics is vectorised."""
    for_, against = totals.for_[topic], totals.against[topic]
    walks, offset = machines.walks[topic], machines.offset[topic]
    lead, mass = for_ - against, for_ + against
    yes = (for_ - walks * against + offset >= machines.accept[topic]) & (
        lead >= machines.accept_confidence[topic] * mass
    )
    no = (against - walks * for_ - offset >= machines.reject[topic]) & (
        -lead >= machines.reject_confidence[topic] * mass
    )
    ahead = lead + offset > _ZERO  # settles it when both levels are reached
    return np.int32(np.int32(yes & (ahead | (not no))) - np.int32(no & (not (yes & ahead))))


@inlined
def judge_afresh(totals: Totals, machines: Machines) -> tuple[int, int]:
    """Give every topic its verdict. Return how many are accepted, and one without (or -1)."""
    accepted, undecided = np.int32(0), np.int32(-1)
    for topic in range(len(totals.verdict)):
        found = verdict(totals, machines, topic)
        totals.verdict[topic] = found
        accepted = np.int32(accepted + (found > 0))
        undecided = max(undecided, np.int32(topic) if found == 0 else np.int32(-1))
    return int(accepted), int(undecided)


@inlined
def judge_finally(totals: Totals, machines: Machines, words: int) -> tuple[int, int]:
    """As `judge_afresh`, but only topics without a verdict are judged."""
    accepted, undecided = 0, -1
    for topic in range(len(totals.verdict)):
        if totals.verdict[topic] == 0:
            totals.stopped_at[topic] = words
            if machines.min_words[topic] <= words <= machines.max_words[topic]:
                totals.verdict[topic] = verdict(totals, machines, topic)
            if totals.verdict[topic] == 0:
                undecided = topic
        accepted += totals.verdict[topic] > 0
    return accepted, undecided
