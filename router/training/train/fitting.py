"""Fits the SVM and the evidence on some of the training messages."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from router.kernels.arrays import Doubles, Flags, Floats, Longs, aligned
from router.model.contents import Manifest, Vocabulary, Weighting, Weights, by_topic, padded
from router.training.train import corpus as terms
from router.training.train import evidence
from router.training.train.corpus import Corpus
from router.training.train.dumais import fit_dumais
from router.training.train.encoder_priors import WordPrior
from router.training.train.svm_solver import Linear, fit_svm

DENSE_CELLS = 12_000_000  # 48 MB a table
RARE_TOPICS = 16
_ROWS_AT_ONCE = 2000


def empty_tables(rows: int, width: int, dense_cells: int | None) -> Weights:
    """With `dense_cells` None, every word keeps a weight for every topic."""
    all_dense = dense_cells is None or width <= 2 * RARE_TOPICS
    frequent = rows if all_dense else min(rows, (dense_cells or 0) // width)
    rare = (rows - frequent, RARE_TOPICS)
    return Weights(
        evidence=aligned((frequent, width)),
        svm=aligned((frequent, width)),
        rare_topics=np.zeros(rare, np.int32),
        rare_evidence=np.zeros(rare, np.float32),
        rare_svm=np.zeros(rare, np.float32),
        start=np.zeros(width, np.float32),
        prior=np.zeros(width, np.float32),
        bias=np.zeros(width, np.float32),
    )


def store_block(tables: Weights, first: int, count: int, evidence: Linear, svm: Linear) -> None:
    """Columns 0 to `count` of the two fits become topics `first` onwards."""
    frequent, topics = len(tables.svm), slice(first, first + count)
    tables.evidence[:, topics] = evidence.weights[:frequent, :count]
    tables.svm[:, topics] = svm.weights[:frequent, :count]
    tables.start[topics], tables.bias[topics] = evidence.bias[:count], svm.bias[:count]

    for start in range(0, len(tables.rare_topics), _ROWS_AT_ONCE):
        rare = slice(start, start + _ROWS_AT_ONCE)
        new_svm = svm.weights[frequent:][rare, :count]
        new_topics = np.broadcast_to(np.arange(first, first + count, dtype=np.int32), new_svm.shape)
        kept = (tables.rare_svm[rare], tables.rare_evidence[rare], tables.rare_topics[rare])
        offered = (new_svm, evidence.weights[frequent:][rare, :count], new_topics)
        merged = [np.hstack(pair) for pair in zip(kept, offered, strict=True)]
        largest = np.argsort(-np.abs(merged[0]), axis=1, kind="stable")[:, :RARE_TOPICS]
        for table, candidates in zip(kept, merged, strict=True):
            table[:] = np.take_along_axis(candidates, largest, axis=1)


_BLOCK_CELLS = 8_000_000  # weights fitted at once, which bounds memory however many the topics
_NARROWEST_BLOCK = 32
_BALANCE = 0.5  # 0 weighs every message the same, 1 every class
_FILLER_COST, _FILLER_EMPHASIS = 0.5, 0.5  # for the SVM, and for the machines
_SILENT_LENGTH = 0.3  # how much a word that is evidence for nothing waters down the others
NO_COST = 1e-9  # the solver divides by it
_ENOUGH_EXAMPLES, _FEWEST_BOOSTED = 100, 15
_BOOST, _BOOST_AMONG_SEVERAL = 0.45, 0.3  # less where a topic can be given beside the best
_RECENCY = 2.0  # the newest message weighs e to this power times the oldest


@dataclass(frozen=True, slots=True)
class Task:
    corpus: Corpus
    labels: csr_array  # messages x topics. The corpus's further messages are filler
    unjudged: csr_array  # like `labels`: where a message says neither yes nor no
    emphasis: Floats  # by message
    weighting: Weighting
    manifest: Manifest
    recency: Doubles | None = None
    dense_cells: int = DENSE_CELLS
    prior: WordPrior | None = None
    skim_by_svm: bool = False  # the evidence follows from the SVM's weights, with no learning


class Fitted(NamedTuple):
    vocabulary: Vocabulary
    weighting: Weighting
    weights: Weights


def fit(task: Task, messages: Longs, advance: Callable[[float], None]) -> Fitted:
    corpus, labels = task.corpus, task.labels[messages]
    counts, left_open = corpus.counts[messages], task.unjudged[messages]
    weighting = with_terms(task.weighting, counts, labels, task.prior, corpus.silent)
    term_weights, seen = weighting.terms, weighting.terms > 0
    if task.manifest.svm == "dumais":
        weighting = task.weighting._replace(terms=seen.astype(np.float32))
    real, filler = len(messages), np.arange(task.labels.shape[0], corpus.counts.shape[0])
    importance = _importance(task, messages)
    emphasis = np.pad(
        np.sqrt(task.emphasis[messages]), (0, len(filler)), constant_values=_FILLER_EMPHASIS
    )
    messages = np.concatenate([messages, filler])
    del counts
    vectors = terms.vectors(corpus.counts[messages], weighting)
    heard = np.ones(len(seen), np.float32)
    heard[corpus.silent] = 0
    vectors.data *= heard[vectors.indices]  # after they have counted towards the length

    rows, topics = len(seen), labels.shape[1]
    boosts = by_topic(_boosts(labels, importance, exclusive=task.manifest.exclusive), 1)
    dense_cells = task.dense_cells if task.manifest.evidence == "learned" else None
    weights = empty_tables(rows, padded(topics), dense_cells)
    block = topics if task.skim_by_svm else 0
    block = block or max(_BLOCK_CELLS // max(rows, 1) // _NARROWEST_BLOCK, 1) * _NARROWEST_BLOCK
    for first in range(0, topics, block):
        count = min(block, topics - first)
        boost = boosts[first : first + padded(count)]
        wanted = np.zeros((len(messages), padded(count)), bool)
        wanted[:real, :count] = labels[:, first : first + count].toarray()
        unjudged = np.zeros_like(wanted)
        unjudged[:real, :count] = left_open[:, first : first + count].toarray()
        if task.manifest.svm == "dumais":
            svm = fit_dumais(vectors, wanted)
        else:
            costs = np.full(wanted.shape, _FILLER_COST, np.float32)
            costs[:real] = balanced_costs(wanted[:real]) * importance[:, None]
            costs[unjudged] = NO_COST
            svm = fit_svm(
                vectors,
                wanted,
                costs,
                task.prior and task.prior.weights(vectors[:real], wanted[:real], weighting, first),
            )
            svm.weights[corpus.silent] = 0
            np.multiply(svm.weights, boost, out=svm.weights)
            if task.prior:
                np.multiply(svm.weights, task.prior.boosts(wanted, first), out=svm.weights)
        if corpus.occurrences is not None:
            odds = evidence.log_odds(corpus.occurrences[messages], wanted)
            skim = Linear(odds, np.zeros(count, np.float32))
            weights.prior[first : first + count] = evidence.prior_odds(wanted)[:count]
        elif task.skim_by_svm:
            skim = evidence.from_svm(svm, weighting)
        else:
            scores = vectors @ svm.weights + svm.bias
            wanted |= unjudged & (scores > 0)
            plain = svm.weights / boost  # with the boost, a small topic's priority would run high
            skim = evidence.learn(
                corpus.openings, messages, term_weights * heard, wanted, emphasis, plain, scores
            )
        store_block(weights, first, count, skim, svm)
        del skim, svm  # or they would be held while the next block is fitted
        advance(count / topics)

    known = seen[corpus.vocabulary.rows]
    keys, key_rows, spellings = corpus.vocabulary
    return Fitted(Vocabulary(keys[known], key_rows[known], spellings), weighting, weights)


def with_terms(
    weighting: Weighting,
    counts: csr_array,
    labels: csr_array,
    prior: WordPrior | None,
    silent: Longs,
) -> Weighting:
    """An unknown word weighs as much as one that was seen once."""
    weights = terms.term_weights(counts, labels)
    once = weights[np.bincount(counts.indices, minlength=len(weights)) == 1]
    rarest = once if len(once) else weights[weights > 0]
    typical = float(np.median(rarest)) if len(rarest) else 0.0
    if prior:  # it knows words that no message has
        weights = prior.term_weights(weights, typical, counts.shape[0])
    weights[silent] *= _SILENT_LENGTH
    return weighting._replace(terms=weights, unknown=typical**2)


def _importance(task: Task, messages: Longs) -> Floats:
    """What a folder is for drifts, so recent messages weigh more."""
    if task.recency is None:
        return task.emphasis[messages]
    recency = task.recency[messages]
    weight = np.exp(_RECENCY * recency / max(recency.max(), 1e-9))
    return np.asarray(task.emphasis[messages] * weight / weight.mean(), np.float32)


def _boosts(labels: csr_array, importance: Floats, *, exclusive: bool) -> Doubles:
    """What each topic's weights are multiplied by.

    A topic with few examples knows few of its words, so its scores are lower than a large one's.
    One whose examples are old or only guessed gets less help.
    """
    sizes = np.maximum(labels.sum(0), 1)
    lack = 1 + _ENOUGH_EXAMPLES / np.maximum(sizes, _FEWEST_BOOSTED)
    usual = 1 + _ENOUGH_EXAMPLES / max(np.average(sizes, weights=sizes), _FEWEST_BOOSTED)
    power = np.minimum(importance @ labels / sizes, 1)
    power *= _BOOST if exclusive else _BOOST_AMONG_SEVERAL
    return np.asarray(np.maximum(lack / usual, 1) ** power)


def balanced_costs(labels: Flags) -> Floats:
    half, inside = len(labels) / 2, labels.sum(0)
    sizes = np.maximum([inside, len(labels) - inside], 1)
    yes, no = ((half / sizes) ** _BALANCE).astype(np.float32)
    return np.asarray(np.where(labels, yes, no))
