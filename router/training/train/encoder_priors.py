"""What an encoder adds to a training set: a prior for the words, and guesses for the pool."""

from collections.abc import Sequence
from threading import Lock

import numpy as np
from scipy.sparse import csr_array

from router.kernels.arrays import Floats, Longs
from router.message import Message
from router.model.contents import Manifest
from router.training.encoders.base import Encoder, load_encoder
from router.training.encoders.meanings import (
    Descriptions,
    affinity,
    described,
    lengths_of,
    unit,
    word_vectors,
)
from router.training.pool import guesses
from router.training.pool import space as points
from router.training.pool.guesses import Guesser, Guesses
from router.training.pool.space import Space, frequencies, tf_idf
from router.training.train.corpus import Corpus
from router.training.train.extra_inputs import Hints
from router.training.train.word_prior import WordPrior

_OVERLAP = 0.65  # the cosine of two descriptions
_MOST_EXAMPLE_POINTS = 3000


def vocabulary_for(hints: Hints) -> Sequence[str]:
    needed = hints.descriptions or hints.similar_words
    return load_encoder(hints.word_encoder).vocabulary() if needed else ()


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
        self._hints, self._manifest, self._labels, self._pool = hints, manifest, labels, pool
        encoder = load_encoder(hints.word_encoder)
        self._words = word_vectors(encoder, read.vocabulary.words())
        self.descriptions = described(encoder, manifest.topics, hints.descriptions)
        self._guesser = self._guesser_for(read.counts, messages) if len(pool) else None
        self._guessed: dict[bytes, Guesses] = {}
        self._guessing = Lock()

    def prior(self, untaught: Longs) -> WordPrior | None:
        if not (self._hints.descriptions or self._hints.similar_words):
            return None
        topics = self.descriptions.topics.copy()
        topics[untaught] = 0
        descriptions = self.descriptions._replace(topics=topics)
        return WordPrior(
            self._words, descriptions, self._hints.similar_words, self._manifest.examples
        )

    def unmatched(self) -> tuple[str, ...]:
        found = np.flatnonzero(self._guesser.unmatched) if self._guesser else ()
        return tuple(self._manifest.topics[at] for at in found)

    def overlapping(self) -> tuple[tuple[str, str], ...]:
        vectors, topics = self.descriptions.topics, self._manifest.topics
        pairs = np.argwhere(np.triu(vectors @ vectors.T, 1) > _OVERLAP)
        return tuple((topics[one], topics[other]) for one, other in pairs)

    def guesses(self, examples: Longs) -> Guesses | None:
        if self._guesser is None:
            return None
        with self._guessing:
            if (key := examples.tobytes()) not in self._guessed:
                labels, several = self._labels[examples].toarray(), not self._manifest.exclusive
                found = self._guesser.guess(examples, labels, several=several)
                self._guessed[key] = Guesses(found.labels[self._pool], found.sure[self._pool])
            return self._guessed[key]

    def _guesser_for(self, counts: csr_array, messages: Sequence[Message]) -> Guesser:
        encoder = load_encoder(self._hints.encoder)
        members = np.concatenate(
            [self._example_points(), points.sample(counts, self._pool, encoder)]
        )
        chosen, own_counts = [messages[at] for at in members], counts[members]
        meanings = points.message_vectors(chosen, own_counts, self._words, encoder)
        words, _ = tf_idf(counts)
        space = Space(words[members], meanings)
        descriptions = described(encoder, self._manifest.topics, self._hints.descriptions)
        topics, decoys = self._matches(encoder, descriptions, own_counts, meanings)
        first = guesses.from_descriptions(
            space, topics, decoys, by_sentence=encoder.reads_sentences
        )
        return Guesser(words, members, space, first, lengths_of(descriptions.topics) > 0)

    def _matches(
        self, encoder: Encoder, descriptions: Descriptions, counts: csr_array, meanings: Floats
    ) -> list[Floats]:
        """Each point's affinity with the topics, and with the decoys."""
        if encoder.reads_sentences:
            return [affinity(unit(meanings), it) for it in descriptions]
        times = frequencies(counts, len(self._words))
        total = np.maximum(times @ lengths_of(self._words), 1e-9)[:, None]
        return [times @ affinity(self._words, it) / total for it in descriptions]

    def _example_points(self) -> Longs:
        """The last examples of each topic, so that corrections are among them."""
        size, topics = self._labels.shape
        first_topics = np.full(size, topics)
        np.minimum.at(first_topics, *self._labels.nonzero())
        most = max(_MOST_EXAMPLE_POINTS // topics, 5)
        kept = (np.flatnonzero(first_topics == it)[-most:] for it in range(topics + 1))
        return np.sort(np.concatenate(list(kept)))
