"""Joins corrections to the training data, fits until they hold, and measures what that costs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np
from msgspec import structs

from router.config.settings import Settings
from router.corrections.correction import Correction, is_alike, wording
from router.kernels.arrays import Doubles, Flags, Floats, Longs
from router.message import Message
from router.model.contents import Evidence, StoredModel, Svm
from router.pipeline.classify.classifier import Classifier
from router.training.datasets.example import Example
from router.training.train import folds
from router.training.train.corpus import label_matrix
from router.training.train.extra_inputs import Hints
from router.training.train.held_out import HeldOut
from router.training.train.independent import fit_independent
from router.training.train.trainer import Trained, first_manifest, train
from router.training.train.training_set import FEW_EXAMPLES, Selection, TrainingSet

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
        named = {*hints.descriptions, *(it for each in examples for it in each.topics)}
        topics = tuple(sorted(named))
        labels = label_matrix(examples, topics)
        in_force = np.delete(np.arange(len(examples)), self._overruled)
        sizes = np.bincount(labels[in_force].indices, minlength=len(topics))
        thresholds = dict(zip(base.topics, base.manifest.svm_thresholds, strict=True))
        has_several = any(len(lesson.topics) > 1 for lesson in lessons.examples)
        self.manifest = structs.replace(
            base.manifest,
            topics=topics,
            examples=sizes.tolist(),
            exclusive=base.manifest.exclusive and not has_several,
            svm_thresholds=[thresholds.get(topic, 0.0) for topic in topics],
            held_out=None,
        )
        hints = hints.without([it.message for it in lessons.examples])
        self._set = TrainingSet(examples, hints, self.manifest, base.characters, base.weighting)

    def fit(self, emphasis: Floats, data: Longs | None = None) -> StoredModel:
        """On these training messages, or all, and on the lessons whose `emphasis` is not 0."""
        data = np.setdiff1d(np.arange(self._size) if data is None else data, self._overruled)
        times = (emphasis > 0).astype(np.int64)
        if self.manifest.evidence == "log-odds" or self.manifest.svm == "dumais":
            # The papers' methods know no weights, so they are shown a lesson many times.
            times, emphasis = np.ceil(emphasis).astype(np.int64), np.minimum(emphasis, 1)
        rows = np.concatenate([data, self._size + np.repeat(np.arange(len(times)), times)])
        weights = np.concatenate([np.ones(self._size, np.float32), emphasis])
        if (recency := self._recency) is not None:
            # However old its message, a correction says what the user wants now.
            recency = np.concatenate([recency, [recency[data].max(initial=0)] * len(emphasis)])
        return self._set.fit(Selection(rows, weights, recency, corrections=len(emphasis)))


_EDITED_SHARE = 10  # an edit touches one character in this many
_LONGEST_EDIT = 80
_UNKNOWN_WORDS = " ".join(f"zqxj{letter}" for letter in "abcdefghijkl")  # they dilute a short text


def routed_right(classifier: Classifier, examples: Sequence[Example]) -> Flags:
    decisions, _ = classifier.classify([example.message for example in examples])
    right = [
        {it.topic for it in decision.topics if example.speaks_for(it.topic)} == {*example.topics}
        for decision, example in zip(decisions, examples, strict=True)
    ]
    return np.array(right, bool)


def edited(examples: Sequence[Example], others: Sequence[Example]) -> list[list[Example]]:
    """The examples shortened, given another message's words or unknown ones, and sent on.

    The edits are at the start, where they count most for the machines.
    """
    step = max(len(others) // max(len(examples), 1), 1)
    strangers = cycle(other.message for other in others[::step])
    edits: list[Callable[[Message], Message]] = [
        _shortened,
        lambda message: _lengthened(message, next(strangers)),
        partial(_with, _UNKNOWN_WORDS),
        partial(_titled, "Re:"),
        partial(_titled, "Fwd:"),
    ]
    return [[replace(it, message=edit(it.message)) for it in examples] for edit in edits]


def _shortened(message: Message) -> Message:
    title, body = message.title, message.body.strip()
    return structs.replace(message, title=title[_edit_size(title) :], body=body[_edit_size(body) :])


def _lengthened(message: Message, stranger: Message) -> Message:
    added = (stranger.body or stranger.title).strip()[: _edit_size(message.title + message.body)]
    return _with(added, message)


def _titled(prefix: str, message: Message) -> Message:
    return structs.replace(message, title=f"{prefix} {message.title}")


def _with(words: str, message: Message) -> Message:
    return structs.replace(message, body=f"{words} {message.body}")


def _edit_size(text: str) -> int:
    return min(len(text) // _EDITED_SHARE, _LONGEST_EDIT)


# How many training messages a correction counts for. Starting low spares its neighbours.
_FIRST_EMPHASIS = 0.5
_RISE = 3.0
_ROUNDS = 6
_MOST_SPREAD = 3000  # answers; passing them on to the pool takes time in the cube of this


class Taught(NamedTuple):
    model: StoredModel
    held_out: list[Example]  # the messages behind the manifest's quality
    folds: HeldOut | None = None  # the base does not hold on to its own, which are large


class Retrainer:
    """The same data and corrections always give the same model, whatever was taught before."""

    def __init__(
        self,
        data: Sequence[Example],
        evidence: Evidence = "learned",
        svm: Svm = "tf-idf",
        hints: Hints | None = None,
        trained: Trained | None = None,
    ) -> None:
        """`trained` saves the time, if `train` has just been given the same."""
        self._data, self._split = data, folds.split(data)
        trained = trained or train(data, hints, evidence=evidence, svm=svm)
        self.hints = trained.hints
        self._advised: Retrainer | None = None
        self.base = Taught(trained.model, trained.held_out.examples if trained.held_out else [])

    def advised(self, answers: Sequence[Example]) -> "Retrainer":
        """One that also knows a teacher's answers, whose messages stay in the pool for good."""
        if not answers:
            return self
        if not self._advised or answers != self._advised.hints.answers:
            messages, manifest = [it.message for it in answers], self.base.model.manifest
            pool = [*self.hints.without(messages).pool, *messages]
            hints = replace(self.hints, pool=pool, answers=answers)
            self._advised = Retrainer(self._data, manifest.evidence, manifest.svm, hints)
        return self._advised

    def teach(self, corrections: Sequence[Correction], settings: Settings) -> Taught:
        # An independent base may still hold corrections that have been withdrawn.
        needs_fitting = corrections or self.hints.independent
        return self.fit(corrections, settings) if needs_fitting else self.base

    def fit(self, corrections: Sequence[Correction], settings: Settings) -> Taught:
        """Fits a new model, even with no corrections."""
        taught = lessons(corrections, self._data)
        if self.hints.independent:
            hints = replace(self.hints, earlier=[*self.hints.earlier, self.base.model])
            manifest = first_manifest([*self._data, *taught.examples], hints)
            return Taught(fit_independent(manifest, self._data, hints, taught.examples), [])
        # A model that rests on guesses is tuned anew, since the lessons make the guesses better.
        is_guessed = self.hints.pool and len(self._data) < FEW_EXAMPLES and taught.examples
        answers = [*self.hints.answers, *taught.examples][-_MOST_SPREAD:]
        tuned = self.advised(answers if is_guessed else ())
        base, recency = tuned.base.model, self._split.recency
        retraining = RetrainingSet(base, self._data, tuned.hints, recency, taught)
        model, emphasis = self._drill(retraining, taught.examples, settings)
        if not self._split.folds:
            return Taught(model, [])
        held_out = self._held_out(retraining, taught, emphasis)
        quality = held_out.quality(model.manifest, Settings())
        manifest = structs.replace(model.manifest, held_out=quality)
        return Taught(replace(model, manifest=manifest), held_out.examples, held_out)

    def _drill(
        self, retraining: RetrainingSet, examples: list[Example], settings: Settings
    ) -> tuple[StoredModel, Floats]:
        """Raises the weight of the lessons that do not hold, and keeps the best round."""
        copies = edited(examples, self._data or examples[::-1])
        emphasis = np.full(len(examples), _FIRST_EMPHASIS, np.float32)
        best_marks = -1, -1
        for _ in range(_ROUNDS):
            model = retraining.fit(emphasis)
            classifier = Classifier(model, settings)
            right = routed_right(classifier, examples)
            firm = np.all([right, *(routed_right(classifier, it) for it in copies)], axis=0)
            if (marks := (int(right.sum()), int(firm.sum()))) > best_marks:
                best_marks, best = marks, (model, emphasis)
            if firm.all():
                break
            emphasis = np.where(firm, emphasis, np.float32(_RISE) * emphasis)
        return best

    def _held_out(self, retraining: RetrainingSet, taught: Lessons, emphasis: Floats) -> HeldOut:
        """The folds of training, each taught its share of the lessons.

        They are scored against the original labels, so a wrong correction cannot raise the score.
        Only a topic that the data lacks is taken from a correction.
        """
        truth = list(self._data)
        for index, topics in taught.overruled.items():
            if set(topics) - set(self.base.model.topics):
                truth[index] = replace(truth[index], topics=topics)
        # A fold that had all the lessons and part of the data would overstate their harm.
        sources = np.array(taught.sources)
        lots = np.random.RandomState(0).random(len(sources)) * len(self._data)
        fitted = []
        for fold in self._split.folds:
            shown = np.where(sources == NEW, lots < len(fold.train), np.isin(sources, fold.train))
            tested = [truth[at] for at in fold.held_out]
            fitted.append((retraining.fit(emphasis * shown, fold.train), tested))
        return HeldOut(*fitted)
