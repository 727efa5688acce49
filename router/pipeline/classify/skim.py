"""The loop that reads a message: skim, halt if the machines agree, else read on for the SVM."""

from typing import NamedTuple

import numpy as np

from router.kernels.arrays import LANES, Floats, Longs
from router.kernels.compiled import inlined, kernel
from router.kernels.instructions import load, prefetch, prefetch_row, store
from router.model.contents import FIELDS, Characters, Weighting, Weights
from router.pipeline.classify import choice
from router.pipeline.classify.choice import Fallback, Found
from router.pipeline.classify.lexicon import UNKNOWN, Lexicon, prefetch_slot, row_of
from router.pipeline.classify.machines import (
    Bag,
    Machines,
    Totals,
    add_evidence,
    add_to_undecided,
    count,
    empty,
    four_terms,
    judge_afresh,
    judge_finally,
    list_once,
    reset,
    weighed,
)
from router.pipeline.classify.passages import Passages
from router.pipeline.classify.texts import ASIDES, BODY, ENDED, RECIPIENT_TAGS, SENDER, Texts
from router.pipeline.classify.tokenizer import (
    NO_KEY,
    Run,
    Token,
    before_first,
    emphasis,
    feature,
    is_word,
    next_run,
)

_AHEAD = 16  # rows to prefetch
# These were chosen on held-out training data of news, Usenet posts and mail together.
_ASIDE_LENGTH = 0.15  # at most, of the length of the sender's own words
_ECHO_LENGTH = 20  # added to that, times the square of the share of them that the asides repeat
_UNECHOED_WORDS = 2  # so that one word in common with a short text says little
_ENOUGH_WORDS = 3.5  # own words that weigh less than this many rare ones leave room for asides
_FAMILIAR, _FEW_WORDS = 0.8, 4  # of the usual share of known words; a short text may lack some
_SETTLED = 0.4  # the probability at which own words need no help
_OPENING_GAIN = np.float32(0.25)  # in a long body, which may open with a promotion
_NO_GAIN = np.float32(0)
_SHORT_BYTES, _WORD_BYTES = 300, 7  # a body that needs no look ahead, and a usual word


class CompiledModel(NamedTuple):
    """A model and its thresholds. Never written to."""

    characters: Characters
    lexicon: Lexicon
    weighting: Weighting
    weights: Weights
    machines: Machines
    fallback: Fallback
    passages: Passages  # that are not read
    own_words_first: bool
    usual_unknown: float  # the share of a message's words that the model does not know


class Scratch(NamedTuple):
    """One thread's working memory. It is left as the last message left it."""

    totals: Totals
    bag: Bag
    run: Run
    rows: Longs  # of the run's keys
    scores: Floats
    trace: Floats  # words x (for, against) x topics: the totals after each word, while it has room


class _Place(NamedTuple):
    """Where reading stands in `Scratch.run`."""

    token: Token  # the run's last
    size: int
    taken: int


class _Progress(NamedTuple):
    place: _Place
    words: int
    unknown: int  # of the words
    distinct: int  # known features
    before_body: int  # of those, how many came before the body, and before the asides
    own: int
    own_words: int
    own_unknown: int


@kernel
def read_batch(compiled: CompiledModel, texts: Texts, scratch: Scratch, found: Found) -> None:
    fallback = compiled.fallback
    for message in range(len(found.deciders)):
        first = int(found.firsts[message])
        read, end = _skim(compiled, texts, message, scratch, found)
        found.words_skimmed[message] = read.words
        if end > first:
            walked = compiled.machines.walks[found.topics[first]]
            decider = choice.RANDOM_WALK if walked else choice.ACCUMULATOR
        else:
            if fallback.uses_svm:
                read = _read_on(compiled, texts, message, scratch, read)
            if read.distinct:
                end = _fall_back(compiled, scratch, read, found, first)
            forced = fallback.forced[found.topics[first]] if end > first else not fallback.uses_svm
            decider = choice.FORCED_CHOICE if forced else choice.SVM
        empty(scratch.bag, read.distinct)
        found.firsts[message + 1] = min(end, first + 1) if fallback.exclusive else end
        found.deciders[message] = decider
        found.words_read[message] = read.words
        found.words_unknown[message] = read.unknown


@inlined
def _fall_back(
    compiled: CompiledModel, scratch: Scratch, read: _Progress, found: Found, first: int
) -> int:
    """If the sender's own words leave the topic open, score again with more of the asides.

    Only then do words shared with the subject count, since a new problem may keep an old subject.
    """
    of_body, of_all = _echoes(scratch.bag, read, compiled.weighting)
    is_open = False
    while True:
        if compiled.fallback.uses_svm:
            _score(compiled, scratch, read, is_open, max(of_body, of_all) if is_open else of_body)
        end = choice.choose_by_fallback(
            scratch.totals, compiled.machines, compiled.fallback, scratch.scores, found, first
        )
        is_settled = end > first and found.figures[first, choice.PROBABILITY] >= _SETTLED
        if is_open or is_settled or read.own == read.distinct:
            return end
        is_open = True


@inlined
def _skim(
    compiled: CompiledModel, texts: Texts, message: int, scratch: Scratch, found: Found
) -> tuple[_Progress, int]:
    """Read until the machines halt or must give up. Return where the assignments end."""
    machines, totals, first = compiled.machines, scratch.totals, int(found.firsts[message])
    reset(totals, compiled.weights)
    place = _Place(before_first(texts, message), 0, 0)
    words, unknown, distinct, before_body = 0, 0, 0, 0
    end, undecided, changed, added = first, -1, False, 0
    ahead = _words_ahead(texts, message, machines)  # of the body, that are still to be read
    opening = ahead // 2
    while end == first and words < machines.last_word:
        if place.taken == place.size:
            place = _next_rows(compiled, texts, message, scratch, place.token)
        field = place.token.field
        if field >= RECIPIENT_TAGS:
            break
        # No verdict is due for so many words, so they need not be fed one at a time.
        quiet = min(max(machines.first_word - words, ahead), machines.last_word - words)
        step = 1 if len(scratch.trace) else min(max(quiet, 1), place.size - place.taken)
        gain, seen = compiled.weighting.gains[field], distinct
        place, distinct, missed = _count(compiled, scratch, place, step, distinct, gain, opening)
        changed |= distinct > seen
        if not gain and added == seen:  # such as the sender's words, whose evidence is not loaded
            added = distinct
        before_body = distinct if field < BODY else before_body
        if not is_word(field):
            continue
        words, unknown = words + step, unknown + missed
        ahead -= step * (field == BODY)
        due = changed and words >= machines.first_word and ahead <= 0
        traced = words <= len(scratch.trace)
        if due or traced:
            added = _add_pending(compiled, scratch, added, distinct)
        if traced:
            _trace(totals, scratch.trace[words - 1])
        if not due:
            continue

        if machines.final:
            accepted, undecided = judge_finally(totals, machines, words)
        else:
            accepted, undecided = judge_afresh(totals, machines, undecided)
        # Only the count of words can hold back a message on which every topic has a verdict.
        changed = machines.final or (undecided < 0 and accepted > 0)
        rivals = accepted > 1 and compiled.fallback.exclusive and not machines.final
        is_familiar = unknown <= machines.most_unknown * words
        if undecided < 0 and accepted > 0 and is_familiar and not rivals:
            end = choice.choose_accepted(totals, machines, words, found, first)
        if undecided < 0 and machines.final:
            break
    _add_pending(compiled, scratch, added, distinct)
    return _Progress(place, words, unknown, distinct, before_body, distinct, words, unknown), end


@inlined
def _words_ahead(texts: Texts, message: int, machines: Machines) -> int:
    """The longer a body, the further its opening may be from its subject."""
    size = texts.bounds[message * FIELDS + BODY + 1] - texts.bounds[message * FIELDS + BODY]
    for aside in range(texts.first_asides[message], texts.first_asides[message + 1]):
        size -= texts.asides[aside, 1] - texts.asides[aside, 0]
    return min(int(size - _SHORT_BYTES) // _WORD_BYTES, machines.look_ahead)


@inlined
def _next_rows(
    compiled: CompiledModel, texts: Texts, message: int, scratch: Scratch, last: Token
) -> _Place:
    """Look up a run's keys together, so that their loads from memory overlap."""
    token, size = next_run(texts, message, compiled.characters, last, scratch.run)
    keys = scratch.run.keys
    for at in range(size + (token.extra != NO_KEY)):
        keys[at] = feature(compiled.weighting, token, keys[at])
        prefetch_slot(compiled.lexicon, keys[at])
    for at in range(size + (token.extra != NO_KEY)):
        scratch.rows[at] = row = row_of(compiled.lexicon, keys[at])
        prefetch(scratch.bag.counts, row)
    return _Place(token, size, 0)


@inlined
def _count(
    compiled: CompiledModel,
    scratch: Scratch,
    place: _Place,
    step: int,
    distinct: int,
    gain: np.float32,
    opening: int,
) -> tuple[_Place, int, int]:
    """Put the run's next tokens in the bag. Also return its size, and how many were unknown."""
    (token, size, taken), bag, unknown = place, scratch.bag, 0
    for at in range(taken, taken + step + (token.extra != NO_KEY)):
        row, ordinal = scratch.rows[at], token.ordinal - max(size - 1 - at, 0)
        if row == UNKNOWN:
            unknown += at < size
            continue
        is_opening = (token.field == BODY) & (ordinal < opening)
        # Also for a repeated word, whose value is written over: a branch could not be predicted.
        bag.values[distinct] = gain * _OPENING_GAIN if is_opening else gain
        if gain and compiled.machines.final:
            add_to_undecided(scratch.totals, compiled.weights, row, bag.values[distinct])
        elif gain:
            prefetch_row(compiled.weights.evidence, row)
        times = emphasis(compiled.weighting, token.field, ordinal)
        distinct = count(bag, distinct, row, times, is_opening)
    # Unknown words suggest another subject, but a stranger's name or an unknown site does not.
    is_telling = token.words_end > 0 and not (token.field == SENDER and compiled.own_words_first)
    return _Place(token, size, taken + step), distinct, unknown * is_telling


@inlined
def _add_pending(compiled: CompiledModel, scratch: Scratch, added: int, distinct: int) -> int:
    """Add the words counted since the last verdict together, so that their loads overlap."""
    if added < distinct and not compiled.machines.final:
        add_evidence(scratch.totals, compiled.weights, scratch.bag, added, distinct)
    return distinct


@inlined
def _read_on(
    compiled: CompiledModel, texts: Texts, message: int, scratch: Scratch, read: _Progress
) -> _Progress:
    place, words, unknown, distinct, before_body, own, own_words, own_unknown = read
    own = distinct = list_once(scratch.bag, before_body, distinct, compiled.weighting.gains[BODY])
    in_asides = False
    while place.token.field != ENDED:
        field, step = place.token.field, place.size - place.taken
        if step:
            if field == ASIDES and not in_asides:
                in_asides = True
                for at in range(own):  # for `_echoes`
                    scratch.bag.values[at] = scratch.bag.counts[scratch.bag.rows[at]]
            place, distinct, missed = _count(compiled, scratch, place, step, distinct, _NO_GAIN, 0)
            words, unknown = words + step * is_word(field), unknown + missed
            before_body = distinct if field < BODY else before_body
            if field < ASIDES:
                own, own_words, own_unknown = distinct, words, unknown
        place = _next_rows(compiled, texts, message, scratch, place.token)
    return _Progress(place, words, unknown, distinct, before_body, own, own_words, own_unknown)


@inlined
def _trace(totals: Totals, step: Floats) -> None:
    for topic in range(len(totals.for_)):
        step[0, topic], step[1, topic] = totals.for_[topic], totals.against[topic]


@inlined
def _echoes(bag: Bag, read: _Progress, weighting: Weighting) -> tuple[float, float]:
    """The share of the body's words that the asides repeat, and of all the sender's words.

    A quote that is being answered has words in common with the answer, and a stale one has few.
    """
    repeated, total, of_body = 0.0, _UNECHOED_WORDS * weighting.unknown + 1e-9, 0.0
    for at in range(read.own - 1 if read.distinct > read.own else -1, -1, -1):
        row, own_count = bag.rows[at], int(bag.values[at])
        value = (
            weighting.frequency[min(own_count, len(weighting.frequency) - 1)] * weighting.terms[row]
        )
        repeated += value * value * (bag.counts[row] > own_count)
        total += value * value
        of_body = repeated / total if at >= read.before_body else of_body
    return of_body, repeated / total


@inlined
def _familiarity(read: _Progress, usual: float) -> float:
    """Under 1 where far more words are unknown than usual, since the rest are known by chance."""
    unusual = (read.own_unknown - usual * read.own_words) / (read.own_words + _FEW_WORDS)
    return min((1 - unusual / max(1 - usual, 0.1)) / _FAMILIAR, 1.0) ** 2


@inlined
def _score(
    compiled: CompiledModel, scratch: Scratch, read: _Progress, is_open: bool, echo: float
) -> None:
    """scores = bias + weights . x / |x|, where x is term frequency times term weight."""
    weighting, weights, size = compiled.weighting, compiled.weights, read.distinct
    bag, scores = scratch.bag, scratch.scores
    for at in range(min(size, _AHEAD)):
        prefetch_row(weights.svm, bag.rows[at])
    square = _weigh(bag, 0, read.before_body, weighting)
    body = _weigh(bag, read.before_body, read.own, weighting)
    square += body + np.float32(read.own_unknown * weighting.unknown)
    if size > read.own and weighting.normalised:
        asides = _weigh(bag, read.own, size, weighting)
        asides += np.float32((read.unknown - read.own_unknown) * weighting.unknown)
        capped = (_ASIDE_LENGTH + _ECHO_LENGTH * echo * echo) * np.sqrt(square / asides)
        lacking = 1 - body / (_ENOUGH_WORDS * weighting.unknown) if is_open else 0
        share = np.float32(min(max(capped, lacking), 1))
        for at in range(read.own, size):
            bag.values[at] *= share
        square += share * share * asides
    scale = np.float32(1 / np.sqrt(square) if weighting.normalised and square > 0 else 1)
    scale *= np.float32(_familiarity(read, compiled.usual_unknown))

    for at in range(size):
        bag.values[at] *= scale
    for first in range(0, len(scores), LANES):
        store(scores, first, load(weights.bias, first))
    _add_frequent(bag, size, weights.svm, scores)
    for at in range(size if len(weights.rare_svm) else 0):
        rare, value = bag.rows[at] - len(weights.svm), bag.values[at]
        for kept in range(weights.rare_topics.shape[1] if rare >= 0 else 0):
            scores[weights.rare_topics[rare, kept]] += value * weights.rare_svm[rare, kept]


@inlined
def _weigh(bag: Bag, start: int, stop: int, weighting: Weighting) -> np.float32:
    """Set some of the bag's values, and return the sum of their squares."""
    square = np.float32(0)
    for at in range(start, stop):
        row = bag.rows[at]
        times = min(bag.counts[row], len(weighting.frequency) - 1)
        bag.values[at] = weighting.frequency[times] * weighting.terms[row]
        square += bag.values[at] * bag.values[at]
    return square


@inlined
def _add_frequent(bag: Bag, size: int, table: Floats, scores: Floats) -> None:
    for at in range(0, size if len(table) else 0, 4):
        for ahead in range(at + _AHEAD, min(at + _AHEAD + 4, size)):
            prefetch_row(table, bag.rows[ahead])
        one, two, three, four = four_terms(bag, at, size, table)
        for first in range(0, len(scores), LANES):
            total = load(scores, first) + weighed(one, table, first) + weighed(two, table, first)
            store(scores, first, total + weighed(three, table, first) + weighed(four, table, first))
