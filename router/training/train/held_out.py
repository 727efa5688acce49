"""Messages that a fold's model has never seen, run through the real kernels and weighted to
stand for the user's stream with its off-topic messages.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.special import ndtr

from router.config.settings import Settings
from router.config.thresholds import Fallback, Skim
from router.kernels.arrays import Bytes, Doubles, Flags, Ints, Longs
from router.model.contents import Manifest, Quality, StoredModel
from router.pipeline.classify import batch, lexicon
from router.pipeline.classify.choice import STRENGTH, Found
from router.pipeline.classify.classifier import Classifier
from router.pipeline.classify.compiled_model import compile_model
from router.pipeline.classify.texts import Texts, pack
from router.pipeline.classify.words import word_counts
from router.training.datasets.example import Example
from router.training.evaluate import measure
from router.training.pool.guesses import Guesses
from router.training.train.corpus import label_matrix
from router.training.train.svm_solver import BIAS


class Outcome(NamedTuple):
    owners: Longs  # by assignment: its message
    topics: Ints
    correct: Flags
    figures: Doubles
    deciders: Bytes  # by message
    words_read: Ints
    words_skimmed: Ints
    words_unknown: Ints


class _Fold(NamedTuple):
    model: StoredModel
    known: lexicon.Lexicon
    examples: Sequence[Example]
    batches: list[Texts]


class HeldOut:
    """All folds' held-out messages, as if they were one test set."""

    def __init__(self, *folds: tuple[StoredModel, Sequence[Example]]) -> None:
        self._folds = [_fold(*it) for it in folds]
        self.examples = [example for fold in self._folds for example in fold.examples]
        self.labels = label_matrix(self.examples, folds[0][0].topics)
        messages = [example.message for example in self.examples]
        self.words = word_counts(messages, folds[0][0].characters)
        owners, topics = self.labels.nonzero()
        self._cells = np.sort(owners.astype(np.int64) * self.labels.shape[1] + topics)

    def run(self, manifest: Manifest, settings: Settings) -> Outcome:
        found = list(self._batches(manifest, settings))
        sizes = np.concatenate([np.diff(part.firsts) for part in found])
        joined = Found(*map(np.concatenate, zip(*found, strict=True)))
        owners = np.repeat(np.arange(len(sizes)), sizes)
        correct = np.isin(owners * self.labels.shape[1] + joined.topics, self._cells)
        return Outcome(
            owners,
            joined.topics,
            correct,
            joined.figures,
            joined.deciders,
            joined.words_read,
            joined.words_skimmed,
            joined.words_unknown,
        )

    def quality(self, manifest: Manifest, settings: Settings) -> Quality:
        decisions = []
        for fold in self._folds:
            classifier = Classifier(replace(fold.model, manifest=manifest), settings)
            decisions += classifier.classify([example.message for example in fold.examples])[0]
        return measure(decisions, [it.topics for it in self.examples], int(self.words.sum()))

    def _batches(self, manifest: Manifest, settings: Settings) -> Iterator[Found]:
        for fold in self._folds:
            plan = compile_model(replace(fold.model, manifest=manifest), settings, fold.known)
            scratch = batch.make_scratch(plan)
            yield from (batch.run(plan, texts, scratch) for texts in fold.batches)


def _fold(model: StoredModel, examples: Sequence[Example]) -> _Fold:
    messages = [example.message for example in examples]
    batches = [pack(messages[at : at + batch.BATCH]) for at in range(0, len(messages), batch.BATCH)]
    return _Fold(
        model, lexicon.build(model.vocabulary.keys, model.vocabulary.rows), examples, batches
    )


SVM_ALONE = Settings(skim=Skim(max_words=0), fallback=Fallback(min_probability=0))

# An off-topic message's best score, as a share of a topic's usual one, is about log-normal.
_OFF_TOPIC_MEDIAN, _OFF_TOPIC_SPREAD = 0.33, 0.55
_USUAL_SHORTFALL = 0.35  # how far the lowest tenth of a topic's messages fall below the usual score
_NO_SCORE = 0.2
_BINS = 25
_EVEN_TOPICS = 6  # with no pool, this many topics are taken to cover half of a stream
_MOST_ODDS = 1.5
_HALF_TRUSTED = 20  # with a pool of this size, it counts as much as that assumption
_MOST_POOL_ODDS = 30
_SLIGHT_DOUBT = 0.3
_MISSED_ODDS = 0.1  # of off-topic messages that look like a topic's in the pool


class Forecast(NamedTuple):
    filed: float  # of the stream
    right: float  # of the topics given


class Stream(NamedTuple):
    held_out: HeldOut
    chances: csr_array  # messages x topics: that giving the topic is right
    right: Doubles  # by message: how many messages with its labels it stands for
    wrong: Doubles  # and how many like it for which any topic is wrong
    assumed: Doubles  # the same, for off-topic messages that no pool has shown
    assumed_below: float  # those that would score lower than any held-out message
    usual_score: float  # of a message that has a topic, above that of an empty one
    by_guesses: bool = False  # they stand for what belongs, beside the examples

    @property
    def weights(self) -> Doubles:
        return self.right + self.wrong + self.assumed

    @property
    def assumed_odds(self) -> float:
        return float((self.assumed.sum() + self.assumed_below) / max(self.right.sum(), 1))

    def hits(self, outcome: Outcome) -> Doubles:
        """By assignment: how many right ones it stands for."""
        cells = outcome.owners, outcome.topics
        return np.asarray(self.chances[cells]) if len(outcome.topics) else np.zeros(0)

    def forecast(self, manifest: Manifest, settings: Settings) -> Forecast:
        outcome = self.held_out.run(manifest, settings)
        weights, is_filed = self.weights, np.zeros(len(self.right), bool)
        is_filed[outcome.owners] = True
        hits = self.hits(outcome).sum()
        return Forecast(
            weights[is_filed].sum() / weights.sum(), hits / max(weights[outcome.owners].sum(), 1e-9)
        )


def as_given(held_out: HeldOut, manifest: Manifest) -> Stream:
    """For labelled messages that are themselves a sample of the stream."""
    ones = np.ones(len(held_out.words))
    scores = _best_scores(held_out, manifest)[np.diff(held_out.labels.indptr) > 0]
    return Stream(
        held_out, held_out.labels.astype(float), ones, 0 * ones, 0 * ones, 0.0, _usual(scores)
    )


def estimate(
    held_out: HeldOut,
    manifest: Manifest,
    guesses: Guesses | None,
    places: Longs,
    *,
    by_guesses: bool,
    belief: float,
    labelled_in_pool: int,
) -> Stream:
    """`places` says where each held-out message is in the pool, or -1 for an example.

    The examples stand for what belongs, joined by guesses if `by_guesses`. The pool stands for
    the rest, and as far as its guesses lack `belief`, says only how much that is.
    """
    is_example, has_topic = places < 0, np.diff(held_out.labels.indptr) > 0
    right, wrong = is_example.astype(float), np.zeros(len(places))
    chances, trust, unplaced = csr_array(diags_array(right) @ held_out.labels), 0.0, 0.0
    if guesses:
        in_pool, own = ~is_example, places[~is_example]
        if by_guesses:
            # The model may be right where it differs from the likeliest guess.
            chances += csr_array(guesses.chances[places] * in_pool[:, None])
            right[in_pool] = guesses.chance[own] * has_topic[in_pool]
            wrong[in_pool] = np.maximum(1 - guesses.off_topic[own] - right[in_pool], 0)
        size = len(guesses.off_topic) + labelled_in_pool
        off_topic = guesses.off_topic.sum(dtype=float)
        trust = len(guesses.off_topic) / (len(guesses.off_topic) + _HALF_TRUSTED)
        odds = min(off_topic / max(size - off_topic, 1e-9), _MOST_POOL_ODDS)
        unplaced = (1 - belief) * trust * odds
        wanted = belief * trust * odds * (right[has_topic].sum() + wrong.sum())
        # A slight doubt about many messages that belong would add up, and make the model timid.
        doubts = guesses.off_topic[own]
        counts = by_guesses | (doubts > _SLIGHT_DOUBT)
        wrong[in_pool] += wanted * doubts * counts / max(doubts.sum(), 1)

    scores, typical = _best_scores(held_out, manifest), has_topic & (right > 0)
    usual = _usual(scores[typical])
    odds = min((_EVEN_TOPICS / len(manifest.topics)) ** 2, _MOST_ODDS)
    odds = max((1 - trust) * odds + unplaced, min(odds, _MISSED_ODDS))
    unseen = max(odds * right[typical].sum() - right[~has_topic].sum(), 0)
    assumed, below = np.zeros(len(places)), 0.0
    if typical.any():
        shares, below = _like_off_topic(scores[typical] / usual)
        assumed[typical] = unseen * shares
    return Stream(
        held_out, chances, right, wrong, assumed, float(unseen * below), usual, by_guesses
    )


def _like_off_topic(scores: Doubles) -> tuple[Doubles, float]:
    """For each score, the share of off-topic messages that would score about as much.

    Then the share that would score lower than any, and yet more than nothing. Where the topics
    are so clear-cut that their own messages all score alike, the others score next to nothing.
    """
    vagueness = np.clip((1 - np.quantile(scores, 0.1)) / _USUAL_SHORTFALL, 0.1, 1)
    bins = np.array_split(np.argsort(scores, kind="stable"), min(_BINS, len(scores)))
    edges = np.maximum([_NO_SCORE, *(scores[it[0]] for it in bins)], 1e-9)
    none, *below = ndtr(np.log(edges / (vagueness * _OFF_TOPIC_MEDIAN)) / _OFF_TOPIC_SPREAD)
    shares = np.empty(len(scores))
    for members, share in zip(bins, np.diff([*below, 1]), strict=True):
        shares[members] = share / len(members)
    return shares, max(below[0] - none, 0)


def _best_scores(held_out: HeldOut, manifest: Manifest) -> Doubles:
    outcome, scores = held_out.run(manifest, SVM_ALONE), np.zeros(len(held_out.words))
    np.maximum.at(scores, outcome.owners, outcome.figures[:, STRENGTH] - BIAS)
    return scores


def _usual(scores: Doubles) -> float:
    return max(float(np.median(scores)), 0.3) if len(scores) else 1.0
