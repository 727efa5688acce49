"""What an encoder adds to a training set: a prior for the words, and guesses for the pool."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress
from threading import Lock
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.sparse import csr_array

from router.kernels.arrays import Doubles, Flags, Floats, Longs
from router.message import Message
from router.model.contents import Characters, Manifest, Vocabulary, Weighting
from router.pipeline.classify.words import STANDARD
from router.training.datasets.example import Example
from router.training.encoders.base import (
    Descriptions,
    affinity,
    described,
    lengths_of,
    load_encoder,
    unit,
    word_vectors,
)
from router.training.pool import space as points
from router.training.pool.answers import Answers, answered
from router.training.pool.descriptions import Described, Likeness, match
from router.training.pool.guesses import Guesses, guess
from router.training.pool.shift import without_style
from router.training.pool.space import Space, frequencies, tf_idf
from router.training.train.corpus import Corpus, vocabulary_of
from router.training.train.extra_inputs import Hints

_DESCRIPTION_SCALE = 11.0
_HALF_FADED = 100  # with this many messages of a topic, its description counts half
_EXAMPLES_SCALE = 0.6  # what the vectors add to the score of a topic's average example
_BOOST = 3.0
_EVENING = 0.5  # 1 would give every description the same reach, 0 leave it as it is
_HALF_KNOWN = 500  # with this many messages, their counts of words are half believed
_SHRINKAGE = 3.0  # times the mean variance


class WordPrior(NamedTuple):
    """Weights that the SVM starts from. They reach words that no example has."""

    vectors: Floats  # of the first rows
    descriptions: Descriptions
    from_examples: bool  # also learn which meanings the examples have
    examples: Sequence[int]  # by topic

    def term_weights(self, learned: Floats, rare: float, messages: int) -> Floats:
        """Give weights to unseen words too. `rare` is that of a word that was seen once.

        A few messages cannot show which words are common, but those have short vectors.
        """
        rows, lengths = len(self.vectors), lengths_of(self.vectors)
        terms = learned.copy()
        terms[:rows][(terms[:rows] == 0) & (lengths > 0)] = rare
        doubt = _HALF_KNOWN / (_HALF_KNOWN + messages)
        terms[:rows] *= np.where(lengths > 0, np.minimum(lengths / _usual(lengths), 1), 1) ** doubt
        return terms

    def weights(self, texts: csr_array, labels: Flags, weighting: Weighting, first: int) -> Floats:
        """Rows x topics, for the topics from `first` on. `texts` are the SVM's inputs."""
        rows, terms = len(self.vectors), weighting.terms
        # A vector's length already says how much its word counts, so the term weight is undone.
        usual = np.sqrt(weighting.unknown) / _usual(lengths_of(self.vectors))
        scale = (usual / np.where(terms > 0, terms, np.inf)[:rows, None]).astype(np.float32)
        weights = np.zeros((len(terms), labels.shape[1]), np.float32)
        topics = self.descriptions.topics[first : first + labels.shape[1]]
        if len(described := np.flatnonzero(topics.any(1))):
            chance = affinity(self.vectors, self.descriptions.decoys).mean(1, keepdims=True)
            fading = _fading(labels[:, described].sum(0))
            excess = affinity(self.vectors, topics[described]) - chance
            # Some descriptions are near to far more words than others, and would take every text.
            reach = np.maximum(lengths_of(excess.T) / np.linalg.norm(chance), 1e-9) ** _EVENING
            weights[:rows, described] = _DESCRIPTION_SCALE * fading / reach * excess * scale
        if self.from_examples:
            # Scaling the vectors themselves would copy them all.
            points = texts[:, :rows].multiply(scale.T).tocsr() @ self.vectors
            weights[:rows] += scale * (self.vectors @ _directions(points, labels))
        return weights

    def boosts(self, labels: Flags, first: int) -> Floats:
        """What each topic's fitted weights are multiplied by.

        Where a described topic has few messages and the others have many examples, those all count
        against it, and press its scores down.
        """
        boosts, examples = np.ones(labels.shape[1], np.float32), np.array(self.examples)
        if examples.any():
            topics = self.descriptions.topics[first : first + labels.shape[1]]
            described = np.flatnonzero(topics.any(1))
            usual = np.average(_fading(examples), weights=examples)
            boosts[described] += _BOOST * np.maximum(
                _fading(labels[:, described].sum(0)) - usual, 0
            )
        return boosts


def _fading(messages: Longs) -> Doubles:
    return _HALF_FADED / (_HALF_FADED + messages)


def _directions(points: Floats, labels: Flags) -> Floats:
    """Ridge regression, scaled so that a small topic gets as much as a large one."""
    moments = points.T @ points / len(points)
    ridge = _SHRINKAGE * np.trace(moments) / len(moments) + 1e-9
    centres = points.T @ (labels / np.maximum(labels.sum(0), 1)).astype(np.float32)
    directions = solve(moments + ridge * np.eye(len(moments)), centres, assume_a="pos")
    reach = np.maximum((directions * centres).sum(0), 1e-9)
    return np.asarray(_EXAMPLES_SCALE * directions / reach, np.float32)


def _usual(lengths: Floats) -> float:
    return float(np.median(lengths[lengths > 0]))


_MOST_EXAMPLE_POINTS = 3000


def vocabulary_for(
    messages: Sequence[Message], hints: Hints, characters: Characters, passages: Sequence[str]
) -> Vocabulary:
    needed = hints.descriptions or hints.similar_words or hints.independent
    further = load_encoder(hints.word_encoder).vocabulary() if needed else ()
    return vocabulary_of(messages, characters, STANDARD, passages, further_words=further)


class Knowledge:
    """`labels` are the examples', which come first in `messages`. `pool` numbers the unlabelled."""

    def __init__(
        self,
        hints: Hints,
        manifest: Manifest,
        read: Corpus,
        messages: Sequence[Message],
        labels: csr_array,
        pool: Longs,
    ) -> None:
        self._hints, self._manifest, self._labels = hints, manifest, labels
        encoder = load_encoder(hints.word_encoder)
        self._words = word_vectors(encoder, read.vocabulary.words())
        self._descriptions = described(encoder, manifest.topics, hints.descriptions)
        drawn = points.sample(read.counts, pool, load_encoder(hints.encoder))
        said = {(it.message.title, it.message.body): it for it in hints.answers}
        texts = ((at, (messages[at].title, messages[at].body)) for at in pool.tolist())
        self.answers = {at: said[text] for at, text in texts if text in said}
        self.pool = np.union1d(drawn, np.array([*self.answers], np.int64))  # those it guesses
        self._guessed: dict[bytes, Guesses] = {}
        self._guessing = Lock()
        if len(self.pool):
            self._place(read.counts, messages)

    def prior(self) -> WordPrior | None:
        if not (self._hints.descriptions or self._hints.similar_words):
            return None
        return WordPrior(
            self._words, self._descriptions, self._hints.similar_words, self._manifest.examples
        )

    @property
    def unmatched(self) -> tuple[str, ...]:
        flags = self._described.unmatched if len(self.pool) else ()
        return tuple(compress(self._manifest.topics, flags))

    @cached_property
    def _described(self) -> Described:
        texts = [self._hints.descriptions.get(it, "") for it in self._manifest.topics]
        encoder = load_encoder(self._hints.encoder)
        return match(self.space, slice(-len(self.pool), None), self.likeness, encoder, texts)

    def guesses(self, examples: Longs, first_correction: int) -> Guesses:
        """Of the pool's topics, knowing only these examples, which are in order of time."""
        examples = examples[np.isin(examples, self._members)]
        with self._guessing:
            if (key := examples.tobytes()) not in self._guessed:
                self._guessed[key] = self._guess(examples, examples >= first_correction)
            return self._guessed[key]

    def _guess(self, examples: Longs, is_correction: Flags) -> Guesses:
        topics, several = self._manifest.topics, not self._manifest.exclusive
        labels, rows = self._labels[examples].toarray(), np.searchsorted(self._members, examples)
        shown = np.ones(len(examples), bool)
        if self._hints.answers:  # corrections are spread with them, but must first find a new topic
            is_new = ~labels[~is_correction].any(0) & (self._described.shares == 0)
            shown = ~is_correction | labels[:, is_new].any(1)
        known, pool = (
            (rows[shown], labels[shown], ~is_correction[shown]),
            slice(-len(self.pool), None),
        )
        guessed = guess(self.space, pool, *known, self._described, several=several)
        if not self._hints.answers:
            return guessed
        corrected = (np.compress(row, topics) for row in labels[is_correction])
        said = [*(Example(Message(""), tuple(it)) for it in corrected), *self.answers.values()]
        answered_rows = [*rows[is_correction], *np.searchsorted(self._members, [*self.answers])]
        return answered(
            self.space, guessed, Answers.of(answered_rows, said, topics), several=several
        )

    def _place(self, counts: csr_array, messages: Sequence[Message]) -> None:
        """Makes points of some examples and of the pool, and finds the descriptions among them."""
        encoder, topics = load_encoder(self._hints.encoder), self._manifest.topics
        self._members = np.concatenate([self._example_points(), self.pool])
        chosen, counts = [messages[at] for at in self._members], counts[self._members]
        meanings = points.message_vectors(chosen, counts, self._words, encoder)
        shown = np.arange(len(self._members) - len(self.pool))
        labels, pool = self._labels[self._members[shown]].toarray(), slice(len(shown), None)
        self.space = without_style(Space.of(tf_idf(counts)[0], meanings), pool, shown, labels)
        descriptions = described(encoder, topics, self._hints.descriptions)
        if encoder.reads_sentences:
            close_words = affinity(unit(meanings), np.vstack(descriptions))
        else:
            times = frequencies(counts, len(self._words))
            total = np.maximum(times @ lengths_of(self._words), 1e-9)[:, None]
            close_words = times @ affinity(self._words, np.vstack(descriptions)) / total
        self.likeness = Likeness(meanings, *np.hsplit(close_words, [len(topics)]))

    def _example_points(self) -> Longs:
        """The last examples of each topic, so that corrections are among them."""
        size, topics = self._labels.shape
        first_topics = np.full(size, topics)
        np.minimum.at(first_topics, *self._labels.nonzero())
        most = max(_MOST_EXAMPLE_POINTS // topics, 5)
        kept = (np.flatnonzero(first_topics == it)[-most:] for it in range(topics + 1))
        return np.sort(np.concatenate(list(kept)))
