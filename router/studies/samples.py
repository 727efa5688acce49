"""What the methods learn from: word counts by the daemon's tokenizer, with title words apart."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from router.kernels.arrays import Flags, Hashes, Longs
from router.message import Message
from router.pipeline.classify import characters, words
from router.pipeline.classify.texts import TITLE, Texts, pack
from router.pipeline.classify.words import BINARY
from router.studies import published
from router.training.datasets.example import Example
from router.training.train.corpus import labels_of

_CHUNK = 1000
_SCRAMBLE = np.uint64(0xD6E8FEB86659FD93)  # so that "a b" and "b a" have different keys

Terms = Callable[[words.Features], tuple[Longs, Hashes]]  # each term's message, and its key


class Sides(NamedTuple):
    train: list[Example]
    test: list[Example]


class Sample(NamedTuple):
    counts: csr_array  # messages x words
    labels: Flags  # messages x topics

    def rows(self, which: Longs | slice) -> "Sample":
        return Sample(self.counts[which], self.labels[which])

    def topics(self, which: Sequence[int]) -> "Sample":
        return Sample(self.counts, self.labels[:, which])

    def only(self, words: Flags) -> "Sample":
        """As if no message held the other words. The columns stay."""
        counts = self.counts.copy()
        counts.data *= words[counts.indices]
        counts.eliminate_zeros()
        return Sample(counts, self.labels)


def fitting_size(stories: int) -> int:
    """The earlier stories fit and the later ones validate, in the proportion of Dumais's split."""
    return stories * published.FITTING_STORIES // published.MODAPTE[0]


def validation_split(train: Sample) -> tuple[Sample, Sample]:
    cut = fitting_size(len(train.labels))
    return train.rows(slice(cut)), train.rows(slice(cut, None))


def single_words(found: words.Features) -> tuple[Longs, Hashes]:
    return np.repeat(np.arange(len(found.firsts) - 1), np.diff(found.firsts)), found.keys


def word_pairs(found: words.Features) -> tuple[Longs, Hashes]:
    """Neighbours within a title or within a body."""
    owners, keys = single_words(found)
    together = (owners[:-1] == owners[1:]) & (found.fields[:-1] == found.fields[1:])
    return owners[1:][together], (keys[:-1] * _SCRAMBLE + keys[1:])[together]


class Vocabulary:
    """The terms that at least `fewest` of some training messages hold."""

    def __init__(
        self, messages: Sequence[Message], terms: Terms = single_words, fewest: int = 2
    ) -> None:
        self._terms = terms
        held = []
        for _, found in _tokenized(messages):
            owners, keys = terms(found)
            distinct, columns = np.unique(keys, return_inverse=True)
            held.append(distinct[np.unique(columns * _CHUNK + owners) // _CHUNK])
        keys, holders = np.unique(np.concatenate(held), return_counts=True)
        self._keys = keys[holders >= fewest]

    def __len__(self) -> int:
        return len(self._keys)

    def counts(self, messages: Sequence[Message]) -> csr_array:
        parts = []
        for _, found in _tokenized(messages):
            owners, keys = self._terms(found)
            columns = np.searchsorted(self._keys, keys)
            known = columns < len(self)
            known[known] = self._keys[columns[known]] == keys[known]
            # scikit-learn takes 32-bit indices only.
            cells = owners[known].astype(np.int32), columns[known].astype(np.int32)
            shape = (len(found.firsts) - 1, len(self))
            parts.append(csr_array((np.ones(known.sum()), cells), shape))
        return vstack(parts, format="csr")

    def sample(self, examples: Sequence[Example], topics: Sequence[str]) -> Sample:
        return Sample(self.counts([it.message for it in examples]), labels_of(examples, topics))

    def spell(self, columns: Longs, messages: Sequence[Message]) -> list[str]:
        """The words in these columns, as `messages` spell them. Title words are marked."""
        wanted, spelled = self._keys[columns], {}
        for texts, found in _tokenized(messages):
            keys, firsts = np.unique(found.keys, return_index=True)
            indices = firsts[np.isin(keys, wanted)]
            spellings = words.spellings(texts, found, indices, characters.current())
            for at, word in zip(indices, spellings, strict=True):
                spelled[found.keys[at]] = f"{word} (title)" if found.fields[at] == TITLE else word
        return [spelled[key] for key in wanted]


def topics_of(examples: Sequence[Example]) -> list[str]:
    return sorted({topic for example in examples for topic in example.topics})


def _tokenized(messages: Sequence[Message]) -> Iterator[tuple[Texts, words.Features]]:
    tables = characters.current()
    for first in range(0, len(messages), _CHUNK):
        texts = pack(messages[first : first + _CHUNK])
        yield texts, words.features(texts, tables, BINARY)
