"""Groups unlabelled messages by what they are about."""

from collections import Counter
from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

import numpy as np

from router.errors import RouterError
from router.kernels.arrays import Floats, Longs
from router.message import Message
from router.pipeline.classify import characters
from router.pipeline.classify.weighting import STANDARD
from router.training.discover.names import names, telling_words
from router.training.discover.own_text import own_text
from router.training.encoders.base import load_encoder
from router.training.encoders.meanings import unit, word_vectors
from router.training.pool import points
from router.training.pool.space import Space, clusters, means, tf_idf
from router.training.train import corpus

MOST_GROUPS = 500
_COUNTS = 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 17, 20, 24, 29, 35, 42, 50
_SIZE_A_COUNT = 3  # ten groups must average 30 messages, and twenty 60
_NEARLY_BEST = 0.02
_SMOOTHING = 0.8, 4
_TRIES = 8


class Group(NamedTuple):
    name: str
    words: list[str]
    members: list[int]  # indexes of its messages, the most typical first

    @property
    def description(self) -> str:
        return ", ".join(self.words) or self.name


def discover(
    messages: Sequence[Message], count: int | None = None, encoder_name: str | None = None
) -> list[Group]:
    """The largest first. Every message is in one group. Copies can make them fewer than `count`."""
    if count and count > min(len(messages), MOST_GROUPS):
        raise RouterError(
            f"cannot make {count:,} groups of {len(messages):,} messages; "
            f"the most is {min(len(messages), MOST_GROUPS)}"
        )
    if not messages:
        return []
    own, encoder = own_text(messages), load_encoder(encoder_name)
    read = corpus.build(own, characters.current(), STANDARD, log_odds=False, advance=lambda _: None)
    if not read.counts.nnz:
        raise RouterError("the messages hold no words")
    spellings, (words, _) = read.vocabulary.words(), tf_idf(read.counts)
    sample = points.sample(read.counts, np.arange(len(own)), encoder)
    vectors = word_vectors(load_encoder(None), spellings)
    meanings = points.message_vectors(
        [own[at] for at in sample], read.counts[sample], vectors, encoder
    )
    space = Space(words[sample], meanings)
    smooth = unit(space.smoothed(space.points, *_SMOOTHING))
    found = _best_clusters(space, smooth, count or _best_count(space, smooth))

    # A message outside the sample joins the group whose words are most like its own.
    groups, typical = np.zeros(len(own), np.int64), np.full(len(own), -1.0)
    if len(sample) < len(own):
        centres = [words[sample[found == it]].mean(0) for it in range(found.max() + 1)]
        groups = (words @ unit(np.array(centres)).T).argmax(1)
    groups[sample] = found
    typical[sample] = (space.points * unit(means(space.points, found))[found]).sum(1)
    groups = np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups]

    telling = telling_words(read.counts, groups, spellings, _personal_names(messages))
    order = np.argsort(-typical, kind="stable")
    return [
        Group(name, telling[number], order[groups[order] == number].tolist())
        for number, name in enumerate(names(telling))
    ]


def _best_count(space: Space, smooth: Floats) -> int:
    """Modularity is nearly level over a range of counts, and this is the middle of that range."""
    counts = [it for it in _COUNTS if _SIZE_A_COUNT * it**2 <= len(smooth)]
    scores = {it: space.modularity(clusters(smooth, it)) for it in counts}
    level = [it for it, score in scores.items() if score >= max(scores.values()) - _NEARLY_BEST]
    return median_low(level) if level else 1


def _best_clusters(space: Space, smooth: Floats, count: int) -> Longs:
    return max((clusters(smooth, count, seed) for seed in range(_TRIES)), key=space.modularity)


def _personal_names(messages: Sequence[Message]) -> set[str]:
    """Words of senders' names, unless titles use them more: `Billing Team` also sends mail."""
    senders = Counter(word for it in messages for word in it.sender_name.casefold().split())
    titles = Counter(word for it in messages for word in it.title.casefold().split())
    return {word for word, times in senders.items() if titles[word] < times / 4}
