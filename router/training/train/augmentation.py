"""Altered and made-up examples, so that neither one feature nor common words carry a topic."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs
from scipy.sparse import csr_array, hstack, vstack

from router.kernels.arrays import Doubles
from router.message import Message
from router.training.datasets.example import Example
from router.training.encoders.english import FUNCTION_WORDS, english_counts
from router.training.train.corpus import OPENING_WORDS, Corpus, Openings, presence

_SENDER_KEPT, _TAG_KEPT = 2, 20  # in one example out of so many, starting with the first
_FEWEST_TAGGED, _TAGGED_SHARE = 3, 0.3  # of a topic's examples
_PIECE = re.compile(r"\[[^\]]{1,40}\]|\([^)]{1,40}\)|\S+")
_NOT_LETTERS = re.compile(r"[\W\d_]+")


def with_dropout(examples: Sequence[Example]) -> list[Message]:
    """Some examples are learned without their sender or tag."""
    messages = [it.message for it in examples]
    by_sender = defaultdict(list)
    by_tag: dict[str, dict[int, str]] = defaultdict(dict)
    for at, (message, example) in enumerate(zip(messages, examples, strict=True)):
        by_sender[message.sender, example.topics].append(at)
        for tag, piece in _marked_pieces(message.title):
            by_tag[tag][at] = piece
    for (sender, _), holders in by_sender.items():
        for at in _all_but_every(_SENDER_KEPT, holders) if sender else ():
            messages[at] = structs.replace(messages[at], sender="", sender_name="")
    sizes = Counter(topic for it in examples for topic in it.topics)
    for pieces in by_tag.values():
        tagged = Counter(topic for at in pieces for topic in examples[at].topics)
        # A tag stands in many of one topic's subjects, and in few others.
        least = max(_FEWEST_TAGGED, len(pieces) / 2)
        if any(count >= max(least, _TAGGED_SHARE * sizes[it]) for it, count in tagged.items()):
            for at in _all_but_every(_TAG_KEPT, list(pieces)):
                title = messages[at].title.replace(pieces[at], "", 1)
                messages[at] = structs.replace(messages[at], title=title)
    return messages


def _marked_pieces(title: str) -> Iterator[tuple[str, str]]:
    """Those with brackets, digits or a colon, such as [BIZ-4012], each after its letters."""
    for piece in _PIECE.findall(title):
        letters = _NOT_LETTERS.sub("", piece)
        if letters and letters != piece.strip(".,!?\"'"):
            yield letters.casefold(), piece


def _all_but_every(step: int, holders: list[int]) -> list[int]:
    return [at for number, at in enumerate(holders) if number % step]


_FEWEST, _MOST = 200, 1000
_SHORT_SHARE, _SHORT_LENGTHS = 0.3, (3, 40)
_LONGEST = 400
_RARE_IN_TOPICS = 0.25  # a word is only as common as it is in three topics out of four
_ENGLISH_POWER = 0.85  # under 1, so that words of middling frequency are drawn too
_COMMON_WORDS = 5000


def with_filler(corpus: Corpus, labels: csr_array) -> Corpus:
    """Adds made-up examples of no topic after the real messages, whose first have these `labels`.

    Half are of words that the topics share, in whatever language, and half of ordinary English.
    The commonest words get no weight at all.
    """
    real, rows = corpus.counts.shape
    counts, spellings = english_counts(), corpus.vocabulary.words()
    english = np.array([counts.get(it, 0.0) for it in spellings]) ** _ENGLISH_POWER
    shared = _shared(corpus.counts, labels)
    silent = np.array([it in FUNCTION_WORDS for it in spellings])
    chance = np.random.RandomState(0)
    texts = []
    for frequencies in shared, english:
        if frequencies.any():
            size = min(max(real, _FEWEST), _MOST) // 2
            usual = chance.choice(np.diff(corpus.counts.indptr).clip(1, _LONGEST), size)
            short = chance.randint(*_SHORT_LENGTHS, size)
            lengths = np.where(chance.random(size) < _SHORT_SHARE, short, usual)
            words = chance.choice(rows, lengths.sum(), p=frequencies / frequencies.sum())
            texts += np.split(words.astype(np.int32), lengths.cumsum()[:-1])
    if not texts:
        return corpus

    owners = np.repeat(np.arange(len(texts), dtype=np.int32), list(map(len, texts)))
    added = csr_array(
        (np.ones(len(owners), np.float32), (owners, np.concatenate(texts))), (len(texts), rows)
    )
    firsts = [np.sort(np.unique(it[:OPENING_WORDS], return_index=True)[1]) for it in texts]
    old = corpus.openings
    openings = Openings(
        np.append(old.firsts, old.firsts[-1] + np.cumsum(list(map(len, firsts)))),
        np.concatenate([old.rows, *(text[at] for text, at in zip(texts, firsts, strict=True))]),
        np.append(old.gains, np.ones(sum(map(len, firsts)), np.float32)),
        np.append(old.positions, np.concatenate(firsts).astype(np.int32) + 1),
    )
    return replace(
        corpus,
        silent=np.flatnonzero(silent),
        counts=vstack([corpus.counts, added], format="csr"),
        openings=openings,
    )


def _shared(counts: csr_array, labels: csr_array) -> Doubles:
    """By word, the share of each topic's messages that hold it. The unlabelled are one topic."""
    classes = labels.astype(np.float32)
    classes.resize(counts.shape[0], labels.shape[1])
    classes = hstack([classes, csr_array((np.diff(classes.indptr) == 0)[:, None])], format="csr")
    sizes, shared = classes.sum(0), np.zeros(counts.shape[1])
    if np.count_nonzero(sizes) > 1:
        holding = (presence(counts[:, :_COMMON_WORDS]).T @ classes).toarray()
        shares = holding[:, sizes > 0] / sizes[sizes > 0]
        shared[:_COMMON_WORDS] = np.quantile(shares, _RARE_IN_TOPICS, axis=1, method="lower")
    return shared
