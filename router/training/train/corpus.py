"""Training messages as numbers, by the tokenizer that will later classify."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from router.kernels.arrays import Doubles, Flags, Floats, Hashes, Ints, Longs
from router.message import Message
from router.model.contents import Characters, Vocabulary, Weighting
from router.pipeline.classify import words
from router.pipeline.classify.asides import with_asides
from router.pipeline.classify.passages import blank, compile_passages
from router.pipeline.classify.texts import RECIPIENT_TAGS, Texts, pack
from router.training.datasets.example import Example

# Topics as matrices of messages x topics. A topic that is not listed is left out.


def label_matrix(examples: Sequence[Example], topics: Sequence[str]) -> csr_array:
    return _matrix([example.topics for example in examples], topics)


def unjudged_matrix(examples: Sequence[Example], topics: Sequence[str]) -> csr_array:
    """True where an example says neither yes nor no."""
    return _matrix(
        [() if it.judged is None else {*topics} - {*it.judged} for it in examples], topics
    )


def labels_of(examples: Sequence[Example], topics: Sequence[str]) -> Flags:
    return np.asarray(label_matrix(examples, topics).toarray())


def flags_of(assigned: Sequence[Collection[str]], topics: Sequence[str]) -> Flags:
    return np.asarray(_matrix(assigned, topics).toarray())


def _matrix(assigned: Sequence[Collection[str]], topics: Sequence[str]) -> csr_array:
    column = {topic: index for index, topic in enumerate(topics)}
    rows = [sorted({column[name] for name in names if name in column}) for names in assigned]
    columns = np.array([index for row in rows for index in row], np.int32)
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return csr_array((np.ones(len(columns), bool), columns, starts), (len(rows), len(topics)))


_TELLING_POWER = 0.35
_TELLING_FLOOR = 0.05
_PRIOR_MESSAGES = 2  # a word seen this often is believed halfway


def term_weights(counts: csr_array, labels: csr_array) -> Floats:
    """Idf, times a power of how far the word's topics are from everyone's. 0 if never seen."""
    present = presence(counts)
    messages = np.bincount(present.indices, minlength=counts.shape[1])
    idf = np.log((1 + counts.shape[0]) / (1 + messages)) + 1
    telling = (_TELLING_FLOOR + _divergence(present, labels, messages)) ** _TELLING_POWER
    return np.asarray(idf * telling * (messages > 0), np.float32)


def presence(counts: csr_array) -> csr_array:
    return csr_array((np.ones_like(counts.data), counts.indices, counts.indptr), counts.shape)


def vectors(counts: csr_array, weighting: Weighting) -> csr_array:
    """What the SVM multiplies its weights by when it routes."""
    times = np.minimum(counts.data, len(weighting.frequency) - 1).astype(np.intp)
    values = weighting.frequency[times] * weighting.terms[counts.indices]
    if weighting.normalised:
        owners = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        values /= np.maximum(np.sqrt(np.bincount(owners, values * values)), 1e-9)[owners]
    return csr_array((values, counts.indices, counts.indptr), counts.shape)


def _divergence(present: csr_array, labels: csr_array, messages: Longs) -> Doubles:
    """Kullback-Leibler, of each word's smoothed topic shares from the overall ones."""
    unlabelled = csr_array((np.diff(labels.indptr) == 0)[:, None])
    classes = hstack([labels, unlabelled], format="csr").astype(np.float32)
    overall = classes.sum(0, dtype=np.float64) / classes.sum(dtype=np.float64)
    joint = (present.T @ classes).tocoo()
    word, topic, size = joint.row, joint.col, len(messages)
    doubt = _PRIOR_MESSAGES / (messages + _PRIOR_MESSAGES)
    seen = joint.data / np.bincount(word, joint.data, size)[word]
    share = (1 - doubt[word]) * seen + doubt[word] * overall[topic]
    where_seen = np.bincount(word, share * np.log(share / overall[topic]), size)
    elsewhere = (1 - np.bincount(word, overall[topic], size)) * doubt * np.log(doubt)
    return np.asarray(np.maximum(where_seen + elsewhere, 0))


MAX_ROWS = 500_000
OPENING_WORDS = 100  # how far into a message the machines are taught to read
_CHUNK = 1000
_LONGEST_SPELLING = 80
_PLURAL = re.compile("..[^s]s$")
_NO_WORDS = Vocabulary(np.zeros(0, np.uint64), np.zeros(0, np.int32), np.zeros(0, np.uint8))


class Openings(NamedTuple):
    """What the machines are fed from each message: a feature only where it first stands."""

    firsts: Longs
    rows: Ints
    gains: Floats
    positions: Ints


@dataclass(frozen=True, slots=True)
class Corpus:
    vocabulary: Vocabulary
    counts: csr_array  # messages x rows, as the SVM counts them
    occurrences: csr_array | None  # messages x rows, plainly; only log-odds needs them
    openings: Openings
    silent: Longs = field(default_factory=lambda: np.zeros(0, np.int64))  # rows that get no weight


def build(
    messages: Sequence[Message],
    characters: Characters,
    weighting: Weighting,
    *,
    log_odds: bool = False,
    advance: Callable[[float], None] = lambda share: None,
    passages: Sequence[str] = (),
    vocabulary: Vocabulary | None = None,
) -> Corpus:
    """Two passes, vocabulary then counts, so that only one chunk's tokens are ever held."""
    if vocabulary is None:
        vocabulary = vocabulary_of(messages, characters, weighting, passages, log_odds=log_odds)
    size = int(vocabulary.rows.max(initial=-1)) + 1
    order = np.argsort(vocabulary.keys)
    keys, key_rows = vocabulary.keys[order], vocabulary.rows[order]
    counts, occurrences, openings = [], [], []
    for texts in _chunks(messages, characters, passages):
        found = words.features(texts, characters, weighting)
        count = len(found.firsts) - 1
        owners = np.repeat(np.arange(count, dtype=np.int32), np.diff(found.firsts))
        rows = _look_up(found.keys, keys, key_rows)
        known = rows >= 0
        cells, shape = (owners[known], rows[known]), (count, size)
        counts.append(csr_array((found.counts[known].astype(np.float32), cells), shape))
        skimmed = found.fields < RECIPIENT_TAGS
        if log_odds:
            occurrences.append(csr_array((skimmed[known].astype(np.float32), cells), shape))
        opening = np.flatnonzero(known & skimmed & (found.positions <= OPENING_WORDS))
        _, new = np.unique(
            owners[opening].astype(np.int64) * size + rows[opening], return_index=True
        )
        new = opening[np.sort(new)]
        lengths = np.bincount(owners[new], minlength=count)
        openings.append(
            (lengths, rows[new], weighting.gains[found.fields[new]], found.positions[new])
        )
        advance(count / len(messages))

    lengths, *columns = map(np.concatenate, zip(*openings, strict=True))
    return Corpus(
        vocabulary,
        vstack(counts, format="csr"),
        vstack(occurrences, format="csr") if log_odds else None,
        Openings(np.concatenate([[0], np.cumsum(lengths)]), *columns),
    )


def _chunks(
    messages: Sequence[Message], characters: Characters, passages: Sequence[str]
) -> Iterator[Texts]:
    unread = compile_passages(passages, characters)
    for first in range(0, len(messages), _CHUNK):
        blank(texts := pack(messages[first : first + _CHUNK]), characters, unread)
        yield with_asides(texts)


def vocabulary_of(
    messages: Sequence[Message],
    characters: Characters,
    weighting: Weighting,
    passages: Sequence[str] = (),
    *,
    log_odds: bool = False,
    further_words: Sequence[str] = (),
    earlier: Vocabulary = _NO_WORDS,
) -> Vocabulary:
    """`further_words` come ahead of those met only once. The `earlier` keep their rows."""
    chunks = _chunks(messages, characters, passages)
    further = pack([Message("", body=" ".join(further_words))] * 2)
    spelled: dict[int, str] = {}
    uses: dict[int, int] = {}
    for texts in chain(chunks, [further]):
        found = words.features(texts, characters, weighting)
        keys, first, times = np.unique(found.keys, return_index=True, return_counts=True)
        new = np.array([key not in uses for key in keys.tolist()], bool)
        spellings = words.spellings(texts, found, first[new], characters)
        spelled.update(zip(keys[new].tolist(), spellings, strict=True))
        for key, count in zip(keys.tolist(), times.tolist(), strict=True):
            uses[key] = uses.get(key, 0) + count
    kept = sorted(uses.keys() - earlier.keys.tolist(), key=lambda key: (-uses[key], key))
    # Both papers leave words unstemmed.
    plurals = not (log_odds or weighting.title_salt)
    return _appended(earlier, {key: spelled[key] for key in kept[:MAX_ROWS]}, plurals=plurals)


def _appended(earlier: Vocabulary, spelled: dict[int, str], *, plurals: bool) -> Vocabulary:
    """A final s makes a plural in many languages. Where both forms occur they share a row."""
    present = set(spelled.values()) if plurals else set()
    rows: dict[str | int, int] = {}
    key_rows, spellings = earlier.rows.tolist(), earlier.words() if len(earlier.keys) else []
    for key, spelling in spelled.items():
        word = spelling[:-1] if _PLURAL.search(spelling) and spelling[:-1] in present else spelling
        row = rows.setdefault(word if plurals else key, len(spellings))
        if row == len(spellings):
            spellings.append(word[:_LONGEST_SPELLING])
        key_rows.append(row)
    text = np.frombuffer("\n".join(spellings).encode(), np.uint8).copy()
    keys = np.append(earlier.keys, np.array(list(spelled), np.uint64))
    return Vocabulary(keys, np.array(key_rows, np.int32), text)


def _look_up(wanted: Hashes, keys: Hashes, rows: Ints) -> Ints:
    if not len(keys):
        return np.full(len(wanted), -1, np.int32)
    at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[at] == wanted, rows[at], np.int32(-1))
