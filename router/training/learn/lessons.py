"""Corrections as examples, joined with the training data that they add to or overrule."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from router.corrections.correction import Correction, is_alike, wording
from router.kernels.arrays import Doubles, Floats, Longs
from router.message import Message
from router.model.contents import Manifest, StoredModel
from router.training.datasets.example import Example
from router.training.train.corpus import label_matrix
from router.training.train.extra_inputs import Hints
from router.training.train.training_set import Selection, TrainingSet

NEW = -1


class Lessons(NamedTuple):
    examples: list[Example]
    sources: list[int]  # by example: the index of a training message that it overrules, or NEW
    overruled: dict[int, tuple[str, ...]]  # the indexes of all such, with their right topics


def lessons(corrections: Sequence[Correction], data: Sequence[Example]) -> Lessons:
    """A correction typed without the sender, say, also corrects the training message as it is."""
    by_id, by_text = defaultdict(list), defaultdict(list)
    for index, example in enumerate(data):
        by_id[example.message.id].append(index)
        by_text[_text(example.message)].append(index)

    taught: dict[tuple[str, ...], Example] = {}
    sources = {}
    overruled: dict[int, tuple[str, ...]] = {}
    for correction in corrections:
        message = correction.message
        same = [
            *(at for at in by_id[message.id] if is_alike(message, data[at].message)),
            *(at for at in by_text[_text(message)] if _may_share_sender(message, data[at].message)),
        ]
        topics, judged = correction.topics, correction.judged
        if same:  # the data goes on speaking for the topics that the correction leaves open
            topics, judged = correction.applied_to(data[same[0]].topics), None
        overruled |= dict.fromkeys(same, topics)
        for copy in (*(data[at].message for at in same), message):
            taught[wording(copy)] = Example(copy, topics, judged=judged)
            sources[wording(copy)] = min(same, default=NEW)
    return Lessons(list(taught.values()), list(sources.values()), overruled)


def as_example(answer: Correction) -> Example:
    return Example(answer.message, answer.topics, judged=answer.judged)


def _text(message: Message) -> int:
    return hash((*message.title.split(), "", *message.body.split()))


def _may_share_sender(one: Message, other: Message) -> bool:
    return one.sender == other.sender or not (one.sender and other.sender)


class RetrainingSet:
    """`base` is the model of the data alone, and lends its tuning.

    Corrections are the hardest messages there are. Thresholds and probabilities tuned on them
    would be too timid for the stream.
    """

    def __init__(
        self,
        base: StoredModel,
        data: Sequence[Example],
        hints: Hints,
        recency: Doubles | None,
        lessons: Lessons,
    ) -> None:
        self._recency, self._size = recency, len(data)
        self._overruled = np.array(list(lessons.overruled), np.int64)
        examples = [*data, *lessons.examples]
        topics = tuple(
            sorted({*hints.descriptions, *(it for each in examples for it in each.topics)})
        )
        labels = label_matrix(examples, topics)
        in_force = np.delete(np.arange(len(examples)), self._overruled)
        sizes = np.bincount(labels[in_force].indices, minlength=len(topics))
        self.manifest = _manifest(base.manifest, topics, sizes.tolist(), lessons.examples)
        hints = hints.without([it.message for it in lessons.examples])
        self._set = TrainingSet(examples, hints, self.manifest, base.characters, base.weighting)

    def fit(self, emphasis: Floats, data: Longs | None = None) -> StoredModel:
        """On these training messages, or all, and on the lessons whose `emphasis` is not 0."""
        data = np.setdiff1d(np.arange(self._size) if data is None else data, self._overruled)
        times = (emphasis > 0).astype(np.int64)
        if self.manifest.evidence == "log-odds" or self.manifest.svm == "dumais":
            # The papers' methods know no weights, so they are shown a lesson many times.
            times, emphasis = np.ceil(emphasis).astype(np.int64), np.minimum(emphasis, 1)
        return self._set.fit(
            Selection(
                np.concatenate([data, self._size + np.repeat(np.arange(len(times)), times)]),
                np.concatenate([np.ones(self._size, np.float32), emphasis]),
                self._with_lessons_newest(data, len(emphasis)),
                corrections=len(emphasis),
            )
        )

    def _with_lessons_newest(self, data: Longs, lessons: int) -> Doubles | None:
        """However old its message, a correction says what the user wants now."""
        if self._recency is None:
            return None
        return np.concatenate([self._recency, [self._recency[data].max(initial=0)] * lessons])


def _manifest(
    base: Manifest, topics: tuple[str, ...], sizes: list[int], lessons: Sequence[Example]
) -> Manifest:
    thresholds = dict(zip(base.topics, base.svm_thresholds, strict=True))
    return msgspec.structs.replace(
        base,
        topics=topics,
        examples=sizes,
        exclusive=base.exclusive and all(len(lesson.topics) <= 1 for lesson in lessons),
        svm_thresholds=[thresholds.get(topic, 0.0) for topic in topics],
        held_out=None,
    )
