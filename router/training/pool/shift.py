"""Allows for a stream that is written unlike the examples, as live mail is unlike an export.

Without this, the difference would be taken for one of subject, and the stream for off-topic.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import structs

from router.kernels.arrays import Flags, Floats, Longs
from router.message import Message
from router.training.encoders.base import unit
from router.training.pool.space import Space

_SHORTER = 0.5  # of the examples' median length
_MATCHED_SHARE, _FEWEST_MATCHED = 0.02, 5
_LEAST_SHIFT = 0.14  # chance and drift give up to 0.12, and other lengths or wording over 0.17
_LEAST_SHARED = 0.3  # of the gaps' squares; topics that the pool lacks have gaps of their own
_CLEAREST_SHARE, _FEWEST = 0.05, 3  # of what a topic would have if the topics covered the pool
_CLEAR_QUANTILE = 0.85
_USUAL_RATIO, _ABSENT_RATIO = 1.05, 0.55


def cut_to_length(examples: Sequence[Message], pool: Sequence[Message]) -> list[Message]:
    """The examples cut to the pool's lengths. Empty unless it is far shorter, like headlines."""
    own, wanted = (
        np.array([len(it.title) + len(it.body) for it in side]) for side in (examples, pool)
    )
    if not (len(own) and len(wanted)) or np.median(wanted) > _SHORTER * np.median(own):
        return []
    lengths = np.random.RandomState(0).choice(wanted, len(own)).tolist()
    return [
        structs.replace(it, body=it.body[: max(length - len(it.title), 0)])
        for it, length in zip(examples, lengths, strict=True)
    ]


def without_style(space: Space, pool: slice, known: Longs, labels: Flags) -> Space:
    """Takes out the direction in which all topics' examples differ from their like in the pool."""
    labels = labels[:, labels.any(0)]
    if labels.shape[1] < 2:  # with one topic, style cannot be told from subject
        return space
    targets = np.zeros((len(space.points), labels.shape[1]), np.float32)
    targets[known] = labels
    stream, count = space.points[pool], int(_MATCHED_SHARE * len(space.points[pool]))
    best = np.argsort(-space.regressed(targets)[pool], 0)[: max(count, _FEWEST_MATCHED)]
    matched = np.array([stream[it].mean(0) for it in best.T])
    gaps = (targets / targets.sum(0)).T @ space.points - matched
    subjects = unit(matched - stream.mean(0))
    gaps -= subjects * (gaps * subjects).sum(1, keepdims=True)
    # Only products of different topics' gaps count, so that a topic's own noise cancels.
    shares = labels.sum(0) / labels.sum()
    style = shares @ gaps
    shared = (style @ style - shares**2 @ (gaps**2).sum(1)) / (1 - shares @ shares)
    if shared < max(_LEAST_SHIFT**2, _LEAST_SHARED * shares @ (gaps**2).sum(1)):
        return space
    points = space.points - np.outer(space.points @ style, style) / (style @ style)
    return Space(space.words, unit(points), has_styles=True)


def dilution(scores: Floats, tested: Floats, labels: Flags) -> float:
    """How much of their `tested` scores the examples would keep if written as the pool is.

    Shorter or wordier messages all score lower, which shows in the clearest of them. Where even
    those score very low, the topics are absent.
    """
    sizes = labels.sum(0)
    topics, ratios = np.flatnonzero(sizes >= _FEWEST), []
    for topic in topics:
        count = max(
            int(_CLEAREST_SHARE * len(scores) * min(sizes[topic] / sizes.sum(), 0.2)), _FEWEST
        )
        clear = np.quantile(tested[labels[:, topic], topic], _CLEAR_QUANTILE)
        ratios.append(np.sort(scores[:, topic])[-count:].mean() / max(clear, 0.05))
    if not ratios:
        return 1.0
    ratio = np.quantile(ratios, 0.5, weights=sizes[topics], method="inverted_cdf")
    return min(float(ratio) / _USUAL_RATIO, 1.0) if ratio > _ABSENT_RATIO else 1.0
