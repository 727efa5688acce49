"""How likely each message is to be about one standing interest, whatever the others are.

A narrow subject shows in the description's own words. A broad one fills a region of the pool, in
which most messages use other words. Logistic regression weighs the signs of both.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, logit

from router.kernels.arrays import Doubles, Floats, Ints
from router.message import Message
from router.training.encoders.base import unit
from router.training.pool.space import Space, means
from router.training.train.calibration import logistic

_CAPITALISED, _MOST_CHECKED = 0.8, 30  # a name's share of capitals, in this many messages
_GAP = r"\W+(?:\w+\W+)?"  # between a name's words, as in Bank of England
_NAMED = 0.9  # the chance of a message that holds a name
_IN_TITLE = 4  # a word's count there
_WHOLE_PHRASE = 3  # a power, so that part of a phrase says little
_RIVAL = 0.7  # a cluster is another subject if it is less near than this share of the topic's own
_ROUNDS = 4
# Of the signs in `chances`. Fitted on 95 descriptions, in the training splits of Reuters and
# 20 Newsgroups together.
_WEIGHTS = np.array([-1.1, 3.9, 0.63, 1.8, 1.3, 2.5, -7.6, 1.35])
_GUESS_WEIGHT = 0.06  # beside 1 for an answer
_GUESS_SCALE, _SIGN_SCALE, _POINT_SCALE = 0.2, 0.1, 6.0  # how freely answers move each weight


class Phrase(NamedTuple):
    rows: Ints
    weights: Floats  # of its words
    is_name: bool


def is_name(phrase: str, description: str, holders: Sequence[Message]) -> bool:
    """Whether its words are written with capitals. `holders` are messages that have them all."""
    text = " ".join([description, *(it.body for it in holders[:_MOST_CHECKED])])
    words = [rf"\b({re.escape(it)})s?\b" for it in re.findall(r"\w\w+", phrase)]
    uses = [it.groups() for it in re.finditer(_GAP.join(words), text, re.IGNORECASE) if words]
    return sum(all(word[0].isupper() for word in it) for it in uses) > _CAPITALISED * len(uses)


def chances(
    space: Space,
    counts: csr_array,
    phrases: Sequence[Phrase],
    closeness: Floats,
    yes: Doubles,
    trust: Doubles,
) -> Doubles:
    """`yes` holds the answers, on the messages whose `trust` is not 0.

    Each round finds the region from the last one's chances, and then heeds the answers.
    """
    stressed, mentioned, named = np.zeros((3, len(closeness)))
    for phrase in phrases:
        times, shares = counts[:, phrase.rows].toarray(), phrase.weights / phrase.weights.sum()
        stressed += (1 - stressed) * (-np.expm1(-times / _IN_TITLE) @ shares) ** _WHOLE_PHRASE
        mentioned += (1 - mentioned) * ((times > 0) @ shares) ** _WHOLE_PHRASE
        named = np.maximum(named, _NAMED * phrase.is_name * times.all(1))
    words = [np.ones(len(named)), stressed, _unusual(mentioned), _unusual(closeness)]
    found = mentioned
    for _ in range(_ROUNDS):
        signs: Doubles = np.column_stack([*words, *_region_signs(space, found)])
        found = np.maximum(expit(signs @ _WEIGHTS), named)
        if trust.any():
            found = _heeding(yes, trust, found, signs, space)
    return found


def _unusual(scores: Floats | Doubles) -> Doubles:
    return np.asarray(np.arcsinh((scores - np.median(scores)) / (scores.std() + 1e-6)))


def _region_signs(space: Space, chances: Doubles) -> Iterator[Floats | Doubles]:
    """The region's size, each message's nearness to its centre, and its lead over other centres."""
    sure = (chances**2).astype(np.float32)
    cosines = space.points @ unit((sure @ space.points)[None])[0]
    near = space.smoothed(cosines)
    near -= np.median(near)
    by_group = means(near, space.groups)
    rivals = by_group <= max(_RIVAL * sure @ near / (sure.sum() + 1e-9), by_group.min())
    yield from (np.full(len(near), np.log(chances.mean() + 1e-3)), _unusual(near), near)
    yield np.tanh(4 * space.smoothed(cosines - space.to_groups[:, rivals].max(1)))


def _heeding(
    yes: Doubles, trust: Doubles, guessed: Doubles, signs: Doubles, space: Space
) -> Doubles:
    """The guesses hold back the answers, since people answer where the model is wrong."""
    own = _GUESS_SCALE * logit(guessed.clip(1e-9, 1 - 1e-9))
    inputs = np.column_stack([_SIGN_SCALE * signs, _POINT_SCALE * space.points, own])
    unmoved = [0.0] * (inputs.shape[1] - 1) + [1 / _GUESS_SCALE]
    targets, weights = np.where(trust > 0, yes, guessed), np.where(trust > 0, trust, _GUESS_WEIGHT)
    moved = logistic(inputs, weights * targets, weights * (1 - targets), unmoved)
    return np.where(trust > 0, yes, expit(inputs @ moved))
