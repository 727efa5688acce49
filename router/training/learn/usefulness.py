"""Which messages a model would learn most from, if a person gave their topics.

The least sure messages alone are oddities, and teach less than random ones. An answer is worth
most when it also settles many similar messages that the model is unsure of.
"""

import heapq
import re
from collections.abc import Collection, Sequence

import numpy as np

from router.kernels.arrays import Floats, Longs
from router.message import Message
from router.model.contents import StoredModel
from router.pipeline.classify import batch
from router.pipeline.classify.compiled_model import compile_model
from router.pipeline.classify.texts import pack
from router.pipeline.classify.words import STANDARD
from router.pipeline.recent.copies import first_copies

_NEIGHBOURS = 0.55  # times the square root of the number of messages
_DOUBT_POWER = 2
_MOST_TOPICS = 3
_ROWS_AT_ONCE = 1000
_DIGITS = re.compile("[0-9]+")


class Scorer:
    """The SVM's score for every topic, where a decision names only the best."""

    def __init__(self, model: StoredModel) -> None:
        from router.training.train.held_out import SVM_ALONE

        self.model, self._plan = model, compile_model(model, SVM_ALONE)

    def scores(self, messages: Sequence[Message]) -> Floats:
        scratch = batch.make_scratch(self._plan)
        scores = np.empty((len(messages), len(self.model.topics)), np.float32)
        for row, message in zip(scores, messages, strict=True):
            batch.run(self._plan, pack([message]), scratch)
            row[:] = scratch.scores[: len(row)]
        return scores

    def margins(self, messages: Sequence[Message]) -> Floats:
        """How far each message is from even odds that its best topic, or best few, are right."""
        scores, manifest = self.scores(messages), self.model.manifest
        if manifest.independent:
            return np.asarray(np.abs(scores).min(1))
        ranked = np.sort(np.pad(scores, ((0, 0), (0, 1)), constant_values=-1))
        leads = np.diff(ranked[:, -1 - (1 if manifest.exclusive else _MOST_TOPICS) :]).max(1)
        intercept, of_score, of_lead = manifest.svm_sigmoid
        return np.asarray(np.abs(intercept + of_score * ranked[:, -1] + of_lead * leads.clip(0, 1)))


class Ranking:
    """Near-copies count as one message, which has one row."""

    def __init__(self, messages: Sequence[Message], model: StoredModel) -> None:
        # These are slow to import, and the page needs them only once it has a reviewer.
        from router.training.encoders.base import load_encoder, word_vectors
        from router.training.pool.space import Space, message_vectors, tf_idf
        from router.training.train import corpus

        firsts = first_copies(list(map(_wording, messages)), model.characters)
        families = [own if first < 0 else first for own, first in enumerate(firsts)]
        self.distinct = sorted(set(families))  # by row: the index of its first message
        self.rows: list[int] = np.searchsorted(self.distinct, families).tolist()  # by message
        own = [messages[index] for index in self.distinct]
        read = corpus.build(own, model.characters, STANDARD)
        # The same space as that in which training passes an answer on to its neighbours.
        self.space = Space.of(read.counts, np.zeros((len(own), 1), np.float32))
        if read.counts.nnz:
            encoder = load_encoder(None)
            vectors = word_vectors(encoder, read.vocabulary.words())
            meanings = message_vectors(own, read.counts, vectors, encoder)
            self.space = Space.of(tf_idf(read.counts)[0], meanings)
        self._neighbours = _neighbours(self.space.points)

    def most_useful(
        self, margins: Floats, answered: Collection[int], count: int, power: int = _DOUBT_POWER
    ) -> list[int]:
        """Indexes, best first, of messages that are not `answered`. `margins` go by row."""
        ranks = np.argsort(np.argsort(-margins, kind="stable"))
        doubts = (((ranks + 1) / len(ranks)) ** power).astype(np.float32)
        known = sorted({self.rows[index] for index in answered})
        return [self.distinct[row] for row in _cover(*self._neighbours, doubts, known, count)]


def most_useful(
    messages: Sequence[Message], scorer: Scorer, answered: Collection[int], count: int
) -> list[int]:
    if len(answered) == len(messages):
        return []
    ranking = Ranking(messages, scorer.model)
    margins = scorer.margins([messages[index] for index in ranking.distinct])
    return ranking.most_useful(margins, answered, count)


def _wording(message: Message) -> Message:
    """Two invoices from one template are not repeats, but they teach the same."""
    title, body = (_DIGITS.sub("", it) for it in (message.title, message.body))
    return Message(message.id, title, body)


def _cover(
    neighbours: Longs, likeness: Floats, doubts: Floats, known: list[int], count: int
) -> list[int]:
    """Greedy facility location: each step takes the message that is most like uncovered doubt.

    A gain can only fall as others are taken, so only the best stale gains are computed again.
    """
    covered = np.zeros(len(doubts), np.float32)  # each message's likeness to its nearest answer

    def take(row: int) -> None:
        covered[neighbours[row]] = np.maximum(covered[neighbours[row]], likeness[row])

    def gain(row: int) -> float:
        near = neighbours[row]
        return float(np.maximum(likeness[row] - covered[near], 0) @ doubts[near])

    for row in known:
        take(row)
    waiting = sorted((-gain(row), row) for row in set(range(len(doubts))).difference(known))
    chosen: list[int] = []
    while waiting and len(chosen) < count:
        _, row = heapq.heappop(waiting)
        if waiting and (fresh := gain(row)) < -waiting[0][0]:
            heapq.heappush(waiting, (-fresh, row))
        else:
            chosen.append(row)
            take(row)
    return chosen


def _neighbours(points: Floats) -> tuple[Longs, Floats]:
    """Each point's nearest, itself among them, and their cosines."""
    count = max(round(_NEIGHBOURS * len(points) ** 0.5), 1)
    nearest, likeness = [], []
    for first in range(0, len(points), _ROWS_AT_ONCE):
        cosines = points[first : first + _ROWS_AT_ONCE] @ points.T
        np.fill_diagonal(cosines[:, first:], 1)  # even for a message with no known word
        nearest.append(np.argpartition(cosines, -count)[:, -count:].copy())
        likeness.append(np.take_along_axis(cosines, nearest[-1], 1))
    return np.vstack(nearest), np.vstack(likeness)
