"""The loop that reads a message: skim, halt if the machines agree, else read on for the SVM."""

from typing import NamedTuple

import numpy as np

from router.kernels.arrays import CACHE_LINE, LANES, Floats
from router.kernels.compiled import inlined, kernel
from router.kernels.instructions import each, likely, load, prefetch, prefetch_row, store
from router.model.contents import FIELDS, Characters, Weighting, Weights
from router.pipeline.classify import choice
from router.pipeline.classify.choice import Fallback, Found
from router.pipeline.classify.lexicon import UNKNOWN, Lexicon, row_of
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
)
from router.pipeline.classify.passages import Passages
from router.pipeline.classify.texts import ASIDES, BODY, ENDED, RECIPIENT_TAGS, SENDER, Texts
from router.pipeline.classify.tokenizer import (
    NO_KEY,
    Token,
    before_first,
    emphasis,
    feature,
    is_word,
    next_plain_word,
    next_token,
)

_AHEAD = 16  # rows to prefetch
# Both chosen on held-out training data of news, Usenet posts and mail together.
_ASIDE_LENGTH = 0.2  # at most, of the length of the sender's own words
_ENOUGH_WORDS = 3.5  # own words that weigh less than this many rare ones leave room for asides
_SETTLED = 0.4  # the probability at which own words need no help
_OPENING_BYTES = 256
_OPENING_GAIN = np.float32(0.25)  # in a long body, which may open with a promotion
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


class Scratch(NamedTuple):
    """One thread's working memory. It is left as the last message left it."""

    totals: Totals
    bag: Bag
    scores: Floats
    trace: Floats  # words x (for, against) x topics: the totals after each word, while it has room


class _Progress(NamedTuple):
    token: Token  # the last one read
    words: int
    unknown: int  # of the words
    distinct: int  # known features
    before_body: int = 0  # of those, how many came before the body, and before the asides
    own: int = 0
    own_unknown: int = 0


@kernel
def read_batch(compiled: CompiledModel, texts: Texts, scratch: Scratch, found: Found) -> None:
    fallback = compiled.fallback
    for message in range(len(found.deciders)):
        first = int(found.firsts[message])
        _prefetch_opening(texts, message + 1)
        read, end = _skim(compiled, texts, message, scratch, found)
        found.words_skimmed[message] = read.words
        if end > first:
            walked = compiled.machines.walks[found.topics[first]]
            decider = choice.RANDOM_WALK if walked else choice.ACCUMULATOR
        else:
            if fallback.uses_svm:
                read = _read_on(compiled, texts, message, scratch.bag, read)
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
    """If the sender's own words leave the topic open, score again with more of the asides."""
    is_open = False
    while True:
        if compiled.fallback.uses_svm:
            _score(scratch.bag, read, is_open, compiled.weighting, compiled.weights, scratch.scores)
        end = choice.choose_by_fallback(
            scratch.totals, compiled.machines, compiled.fallback, scratch.scores, found, first
        )
        is_settled = end > first and found.figures[first, choice.PROBABILITY] >= _SETTLED
        if is_open or is_settled or read.own == read.distinct:
            return end
        is_open = True


@inlined
def _prefetch_opening(texts: Texts, message: int) -> None:
    """Skimming skips most of each message, so the processor cannot predict the next read."""
    for ahead in range(0, _OPENING_BYTES, CACHE_LINE):
        prefetch(texts.data, texts.bounds[message * FIELDS] + ahead)


@inlined
def _skim(
    compiled: CompiledModel, texts: Texts, message: int, scratch: Scratch, found: Found
) -> tuple[_Progress, int]:
    """Read until the machines halt or must give up. Return where the assignments end."""
    machines, totals, first = compiled.machines, scratch.totals, int(found.firsts[message])
    reset(totals, compiled.weights)
    token, words, unknown, distinct = before_first(texts, message), 0, 0, 0
    end, undecided, changed, added, before_body = first, -1, False, 0, 0
    ahead = _words_ahead(texts, message, machines)  # of the body, that are still to be read
    opening = ahead // 2
    while end == first and words < machines.last_word:
        # No verdict is due for so many words, so they need not be fed one at a time.
        quiet = min(max(machines.first_word - words, ahead), machines.last_word - words) - 1
        if quiet > 0 and not (machines.final or len(scratch.trace)):
            before, seen = token.ordinal, distinct
            token, distinct, missed = _count_plain_words(
                compiled, texts, scratch.bag, token, distinct, quiet, opening
            )
            words, unknown = words + token.ordinal - before, unknown + missed
            ahead -= (token.ordinal - before) * (token.field == BODY)
            before_body = distinct if token.field < BODY else before_body
            changed |= distinct > seen
        following = next_token(texts, message, compiled.characters, token)
        if following.field >= RECIPIENT_TAGS:
            break
        token = following
        distinct, row, fed = _feed(compiled, scratch, token, token.key, opening, distinct)
        changed |= fed
        if token.extra != NO_KEY:
            distinct, _, fed = _feed(compiled, scratch, token, token.extra, opening, distinct)
            changed |= fed
        before_body = distinct if token.field < BODY else before_body
        if not is_word(token.field):
            continue
        words, unknown = words + 1, unknown + _is_unknown(compiled, token, row)
        ahead -= token.field == BODY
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
        if (
            undecided < 0
            and accepted > 0
            and not rivals
            and unknown <= machines.most_unknown * words
        ):
            end = choice.choose_accepted(totals, machines, words, found, first)
        if undecided < 0 and machines.final:
            break
    _add_pending(compiled, scratch, added, distinct)
    return _Progress(token, words, unknown, distinct, before_body, distinct, unknown), end


@inlined
def _words_ahead(texts: Texts, message: int, machines: Machines) -> int:
    """The longer a body, the further its opening may be from its subject."""
    size = texts.bounds[message * FIELDS + BODY + 1] - texts.bounds[message * FIELDS + BODY]
    for aside in range(texts.first_asides[message], texts.first_asides[message + 1]):
        size -= texts.asides[aside, 1] - texts.asides[aside, 0]
    return min(int(size - _SHORT_BYTES) // _WORD_BYTES, machines.look_ahead)


@inlined
def _count_plain_words(
    compiled: CompiledModel,
    texts: Texts,
    bag: Bag,
    token: Token,
    distinct: int,
    most: int,
    opening: int,
) -> tuple[Token, int, int]:
    """The tight loop for most words. Return the last token, the bag's size, and the unknown."""
    unknown = 0
    for _ in range(most):
        following, is_plain = next_plain_word(texts.data, token)
        if not likely(is_plain):
            break
        token = following
        distinct, row = _count_skimmed(compiled, bag, token, token.key, opening, distinct)
        unknown += _is_unknown(compiled, token, row)
    return token, distinct, unknown


@inlined
def _feed(
    compiled: CompiledModel,
    scratch: Scratch,
    token: Token,
    key: np.uint64,
    opening: int,
    distinct: int,
) -> tuple[int, int, bool]:
    """Count a feature and feed it to the machines. Also give its row, and say if it counted."""
    now, row = _count_skimmed(compiled, scratch.bag, token, key, opening, distinct)
    if row != UNKNOWN and compiled.machines.final:
        add_to_undecided(scratch.totals, compiled.weights, row, scratch.bag.values[distinct])
        return now, row, True
    return now, row, now > distinct


@inlined
def _count_skimmed(
    compiled: CompiledModel, bag: Bag, token: Token, key: np.uint64, opening: int, distinct: int
) -> tuple[int, int]:
    is_opening = (token.field == BODY) & (token.ordinal < opening)
    gain = compiled.weighting.gains[np.uint64(token.field)]
    # Also for a repeated word, whose value is written over: a branch could not be predicted.
    bag.values[np.uint64(distinct)] = gain * _OPENING_GAIN if is_opening else gain
    distinct, row = _count(compiled, bag, token, key, distinct, is_opening)
    prefetch_row(compiled.weights.evidence, row)
    return distinct, row


@inlined
def _add_pending(compiled: CompiledModel, scratch: Scratch, added: int, distinct: int) -> int:
    """Add the words counted since the last verdict together, so that their loads overlap."""
    if added < distinct and not compiled.machines.final:
        add_evidence(scratch.totals, compiled.weights, scratch.bag, added, distinct)
    return distinct


@inlined
def _read_on(
    compiled: CompiledModel, texts: Texts, message: int, bag: Bag, read: _Progress
) -> _Progress:
    token, words, unknown, distinct, before_body, own, own_unknown = read
    own = distinct = list_once(bag, before_body, distinct, compiled.weighting.gains[BODY])
    while True:
        token = next_token(texts, message, compiled.characters, token)
        if token.field == ENDED:
            break
        distinct, row = _count(compiled, bag, token, token.key, distinct, False)
        if token.extra != NO_KEY:
            distinct, _ = _count(compiled, bag, token, token.extra, distinct, False)
        words += is_word(token.field)
        unknown += is_word(token.field) & _is_unknown(compiled, token, row)
        before_body = distinct if token.field < BODY else before_body
        if token.field < ASIDES:
            own, own_unknown = distinct, unknown
    return _Progress(token, words, unknown, distinct, before_body, own, own_unknown)


@inlined
def _count(
    compiled: CompiledModel, bag: Bag, token: Token, key: np.uint64, distinct: int, is_opening: bool
) -> tuple[int, int]:
    row = row_of(compiled.lexicon, feature(compiled.weighting, token, key))
    if row == UNKNOWN:
        return distinct, row
    return count(bag, distinct, row, emphasis(compiled.weighting, token), is_opening), row


@inlined
def _is_unknown(compiled: CompiledModel, token: Token, row: int) -> bool:
    """Unknown words suggest another subject, but a stranger's name does not."""
    return (row == UNKNOWN) & ((token.field != SENDER) | (not compiled.own_words_first))


@inlined
def _trace(totals: Totals, step: Floats) -> None:
    for topic in range(len(totals.for_)):
        step[0, topic], step[1, topic] = totals.for_[topic], totals.against[topic]


@inlined
def _score(
    bag: Bag, read: _Progress, is_open: bool, weighting: Weighting, weights: Weights, scores: Floats
) -> None:
    """scores = bias + weights . x / |x|, where x is term frequency times term weight."""
    size = read.distinct
    for at in range(min(size, _AHEAD)):
        prefetch_row(weights.svm, bag.rows[at])
    square = _weigh(bag, 0, read.before_body, weighting)
    body = _weigh(bag, read.before_body, read.own, weighting)
    square += body + np.float32(read.own_unknown * weighting.unknown)
    if size > read.own and weighting.normalised:
        asides = _weigh(bag, read.own, size, weighting)
        asides += np.float32((read.unknown - read.own_unknown) * weighting.unknown)
        capped = _ASIDE_LENGTH * np.sqrt(square / asides)
        lacking = 1 - body / (_ENOUGH_WORDS * weighting.unknown) if is_open else 0
        share = np.float32(min(max(capped, lacking), 1))
        for at in range(read.own, size):
            bag.values[at] *= share
        square += share * share * asides
    scale = np.float32(1 / np.sqrt(square) if weighting.normalised and square > 0 else 1)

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
        row = np.uint32(bag.rows[at])
        times = min(np.uint32(bag.counts[row]), np.uint32(len(weighting.frequency) - 1))
        bag.values[at] = weighting.frequency[times] * weighting.terms[row]
        square += bag.values[at] * bag.values[at]
    return square


@inlined
def _add_frequent(bag: Bag, size: int, table: Floats, scores: Floats) -> None:
    for at in range(0, size if len(table) else 0, 4):
        for ahead in range(at + _AHEAD, min(at + _AHEAD + 4, size)):
            prefetch_row(table, bag.rows[ahead])
        terms = four_terms(bag, at, size, table)
        for first in range(0, len(scores), LANES):
            total = load(scores, first)
            for start, value in terms:
                total = total + each(value) * load(table, start + first)
            store(scores, first, total)
