"""The accumulator and the random walk: one machine a topic, fed one word at a time."""

from typing import NamedTuple

import numpy as np

from router.kernels.arrays import LANES, Floats, Ints
from router.kernels.compiled import inlined
from router.kernels.instructions import Lanes, bit_count, bits, each, load, store, where
from router.model.contents import Weights

Both = tuple[Lanes, Lanes]  # `for` and `against`
Term = tuple[int, np.float32]  # where a word's row starts in a table, and the word's value


class Bag(NamedTuple):
    counts: Ints  # by row; negative if met only in a long body's opening; all 0 between messages
    rows: Ints  # the rows met, in order
    values: Floats  # for each of those, its gain while skimming, and its part of x / |x| after


@inlined
def count(bag: Bag, size: int, row: int, times: int, is_opening: bool) -> int:
    """Count a word, and return the new size. One from the opening is listed again after it."""
    before = bag.counts[row]
    total = abs(before) + times
    bag.counts[row] = -total if is_opening & (before <= 0) else total
    bag.rows[size] = row  # kept only if it is new: a branch here could not be predicted
    return size + int(before == 0 if is_opening else before <= 0)


@inlined
def list_once(bag: Bag, first: int, size: int, full_gain: np.float32) -> int:
    """Undo what the opening did to the entries from `first` on. Return the bag's new size."""
    kept = first
    for at in range(first, size):
        row = bag.rows[at]
        is_listed_again = (bag.values[at] < full_gain) & (bag.counts[row] > 0)
        bag.rows[kept], bag.counts[row], bag.values[at] = row, abs(bag.counts[row]), 0
        kept += not is_listed_again
    bag.values[size] = 0  # a repeated word's gain, which an explanation would take for a score
    return kept


@inlined
def empty(bag: Bag, size: int) -> None:
    for at in range(size):
        bag.counts[bag.rows[at]] = 0


@inlined
def four_terms(bag: Bag, at: int, size: int, table: Floats) -> tuple[Term, Term, Term, Term]:
    """Words are summed in fours, so that a total is loaded and stored once for them all."""
    return (
        term(bag, at, size, table),
        term(bag, at + 1, size, table),
        term(bag, at + 2, size, table),
        term(bag, at + 3, size, table),
    )


@inlined
def term(bag: Bag, at: int, size: int, table: Floats) -> Term:
    """A word that is too rare for the table, or past the last, counts for nothing."""
    if at < size and bag.rows[at] < len(table):
        return bag.rows[at] * table.shape[1], bag.values[at]
    return 0, np.float32(0)


@inlined
def weighed(word: Term, table: Floats, first: int) -> Lanes:
    """What it adds to the topics from `first` on."""
    return each(word[1]) * load(table, word[0] + first)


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
    look_ahead: int  # the least of any topic
    most_unknown: float  # of the words read; with more, the machines may not halt
    final: bool  # the paper's way: a repeated word counts again, and a verdict is never revised


class Totals(NamedTuple):
    for_: Floats
    against: Floats
    verdict: Floats  # 1, -1, or 0 while there is none
    stopped_at: Ints  # the word at which a final verdict fell


@inlined
def reset(totals: Totals, weights: Weights) -> None:
    for first in range(0, len(weights.start), LANES):
        _store(totals, first, _fed((each(0), each(0)), load(weights.start, first)))
        store(totals.verdict, first, each(0))


@inlined
def add_evidence(totals: Totals, weights: Weights, bag: Bag, start: int, stop: int) -> None:
    """Of some of the bag's words, whose values are their gains."""
    table, width, at = weights.evidence, len(totals.for_), start
    while len(table) and stop - at > 2:
        one, two, three, four = four_terms(bag, at, stop, table)
        at += 4
        for first in range(0, width, LANES):
            both = _fed(_load(totals, first), weighed(one, table, first))
            both = _fed(both, weighed(two, table, first))
            both = _fed(both, weighed(three, table, first))
            _store(totals, first, _fed(both, weighed(four, table, first)))
    for last in range(at, stop if len(table) else 0):
        one = term(bag, last, stop, table)
        for first in range(0, width, LANES):
            _store(totals, first, _fed(_load(totals, first), weighed(one, table, first)))
    for at in range(start, stop if len(weights.rare_evidence) else 0):
        rare = bag.rows[at] - len(table)
        for kept in range(weights.rare_topics.shape[1] if rare >= 0 else 0):
            evidence = bag.values[at] * weights.rare_evidence[rare, kept]
            totals.for_[weights.rare_topics[rare, kept]] += max(evidence, _ZERO)
            totals.against[weights.rare_topics[rare, kept]] -= min(evidence, _ZERO)


@inlined
def add_to_undecided(totals: Totals, weights: Weights, row: int, gain: np.float32) -> None:
    width = len(totals.for_)
    for first in range(0, width, LANES):
        evidence = each(gain) * load(weights.evidence, row * width + first)
        evidence = where(load(totals.verdict, first) == each(0), evidence, each(0))
        _store(totals, first, _fed(_load(totals, first), evidence))


@inlined
def _fed(both: Both, evidence: Lanes) -> Both:
    for_, against = both
    return (
        for_ + where(evidence > each(0), evidence, each(0)),
        against - where(each(0) > evidence, evidence, each(0)),
    )


@inlined
def _load(totals: Totals, first: int) -> Both:
    return load(totals.for_, first), load(totals.against, first)


@inlined
def _store(totals: Totals, first: int, both: Both) -> None:
    store(totals.for_, first, both[0])
    store(totals.against, first, both[1])


@inlined
def leaning(totals: Totals, machines: Machines, topic: int) -> np.float32:
    """The walk's position, or by how much the accumulator's `for` leads."""
    return np.float32(totals.for_[topic] - totals.against[topic] + machines.offset[topic])


@inlined
def confidence(totals: Totals, topic: int) -> float:
    mass = totals.for_[topic] + totals.against[topic]
    return (totals.for_[topic] - totals.against[topic]) / np.float64(mass) if mass > 0 else 0.0


@inlined
def verdicts(totals: Totals, machines: Machines, first: int) -> Lanes:
    """Of the topics from `first` on: 1, -1, or 0 for none."""
    for_, against = _load(totals, first)
    walks, offset = load(machines.walks, first), load(machines.offset, first)
    lead, mass = for_ - against, for_ + against
    yes = (for_ - walks * against + offset >= load(machines.accept, first)) & (
        lead >= load(machines.accept_confidence, first) * mass
    )
    no = (against - walks * for_ - offset >= load(machines.reject, first)) & (
        against - for_ >= load(machines.reject_confidence, first) * mass
    )
    ahead = lead + offset > each(0)  # settles it when both levels are reached
    return where(no, where(yes & ahead, each(1), each(-1)), where(yes, each(1), each(0)))


@inlined
def judge_afresh(totals: Totals, machines: Machines, doubtful: int) -> tuple[int, int]:
    """Return how many topics are accepted, and where a group of lanes lacks a verdict, or -1.

    One such group is enough to read on, so the last call's, `doubtful`, is tried first.
    """
    if doubtful >= 0 and bits(verdicts(totals, machines, doubtful) == each(0)):
        return 0, doubtful
    accepted = 0
    for first in range(0, len(totals.verdict), LANES):
        found = verdicts(totals, machines, first)
        if bits(found == each(0)):
            return 0, first
        store(totals.verdict, first, found)
        accepted += bit_count(bits(found > each(0)))
    return accepted, -1


@inlined
def judge_finally(totals: Totals, machines: Machines, words: int) -> tuple[int, int]:
    """As `judge_afresh`, but only topics without a verdict are judged, and all of those."""
    accepted, undecided = 0, -1
    for first in range(0, len(totals.verdict), LANES):
        found = verdicts(totals, machines, first)
        yes, no = bits(found > each(0)), bits(each(0) > found)
        for topic in range(first, first + LANES):
            if totals.verdict[topic] == 0:
                totals.stopped_at[topic] = words
                if machines.min_words[topic] <= words <= machines.max_words[topic]:
                    totals.verdict[topic] = (yes >> topic - first & 1) - (no >> topic - first & 1)
                if totals.verdict[topic] == 0:
                    undecided = first
            accepted += totals.verdict[topic] > 0
    return accepted, undecided
