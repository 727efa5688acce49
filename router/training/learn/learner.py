"""One update of a model file: teach, judge, replace."""

from collections.abc import Callable, Sequence, Set
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from router.config.settings import Settings
from router.model import store
from router.model.contents import Evidence, Quality, StoredModel, Svm
from router.pipeline.classify.classifier import Classifier
from router.storage.corrections.correction import Correction
from router.storage.corrections.topic_changes import TopicChanges
from router.training.datasets.example import Example
from router.training.learn import guard, history, versions
from router.training.learn.data import TrainingData
from router.training.learn.robustness import routed_right
from router.training.learn.teacher import Teacher
from router.training.learn.topics import admitted

Progress = Callable[[str, float], None]  # a stage's name, and the share of all work just done


@dataclass(frozen=True, slots=True)
class Outcome:
    corrections: int
    missed: list[str]  # the ids of those that the new model does not route as corrected
    set_aside: list[str]  # for each correction that was not taught, the reason
    new_topics: list[str]
    held_out: Quality | None
    held_out_before: Quality | None
    objection: str | None  # why the new model is clearly worse
    model_id: str | None = None  # None when it was refused
    is_new: bool = False  # the file was replaced
    is_held: bool = False  # it waits for approval
    waiting: int = 0  # moves that are not learned until the user confirms them


class Learner:
    def __init__(
        self,
        data: TrainingData | Sequence[Example],
        path: Path,
        replacing: AbstractContextManager[object] | None = None,
    ) -> None:
        """`replacing` is held while files are written."""
        self._data = data if isinstance(data, TrainingData) else TrainingData(data)
        self._replacing = replacing or nullcontext()
        self._path = path
        self._last_teacher: tuple[object, Teacher] | None = None

    def learn(
        self,
        corrections: Sequence[Correction],
        settings: Settings,
        *,
        changes: TopicChanges | None = None,
        left_out: Set[str] = frozenset(),
        force: bool = False,
        hold: bool = False,
        progress: Progress = lambda stage, share: None,
        before_writing: Callable[[], None] = lambda: None,
    ) -> Outcome:
        """`changes` are applied to the data. The corrections already have the current names.

        Training messages whose id is in `left_out` are not learned from.
        """
        changes = changes or TopicChanges()
        old = store.load(self._path) if self._path.exists() else None
        progress("Training", 0.0)
        teacher = self._teacher(old, changes, left_out)
        base = teacher.base.model
        progress("Learning the corrections", 0.5)
        corrections, set_aside = admitted(corrections, base.topics, settings)
        taught = teacher.teach(corrections, settings)
        progress("Checking", 0.5)
        new = replace(taught.model, sources=self._data.sources or (old.sources if old else None))
        rival = old or base
        own_lead = 0.0 if guard.has_fewer_topics_now(rival, changes) else guard.lead(rival, base)
        best_lead = history.read(self._path).best_leads.get(rival.id, own_lead)
        outcome = Outcome(
            corrections=len(corrections),
            missed=_missed(corrections, Classifier(new, settings)),
            set_aside=set_aside,
            new_topics=sorted(set(new.topics) - set(rival.topics)),
            held_out=new.manifest.held_out,
            held_out_before=rival.manifest.held_out,
            objection=guard.against_last(taught, rival, changes)
            or guard.against_best(new, base, best_lead),
        )
        if outcome.objection and not force:
            return outcome
        lead = guard.lead(new, base)
        with self._replacing:
            before_writing()
            if old and _is_same(old, new):  # writing it would overwrite the one kept for rollback
                versions.drop_candidate(self._path)
                return replace(outcome, model_id=old.id)
            hold = hold and old is not None
            model_id = (versions.propose if hold else versions.install)(new, self._path)
            remembered = history.read(self._path)
            # A loss that the user has accepted is the level to keep from then on.
            remembered.note_lead(model_id, lead if outcome.objection else max(lead, best_lead))
            history.write(self._path, remembered)
        return replace(outcome, model_id=model_id, is_new=not hold, is_held=hold)

    def _teacher(
        self, old: StoredModel | None, changes: TopicChanges, left_out: Set[str]
    ) -> Teacher:
        """The last one is kept, since making one trains a model."""
        kinds: tuple[Evidence, Svm]
        kinds = (old.manifest.evidence, old.manifest.svm) if old else ("learned", "tf-idf")
        kept = [it for it in self._data.examples if it.message.id not in left_out]
        key = (
            kinds,
            left_out & {it.message.id for it in self._data.examples},
            [(it.action, it.topic, it.value) for it in changes.in_force],
        )
        if self._last_teacher is None or self._last_teacher[0] != key:
            self._last_teacher = None
            data = replace(self._data, examples=kept).changed_by(changes)
            self._last_teacher = key, Teacher(data.examples, *kinds, hints=data.hints)
        return self._last_teacher[1]


def _missed(corrections: Sequence[Correction], classifier: Classifier) -> list[str]:
    right = routed_right(classifier, [Example(it.message, it.topics) for it in corrections])
    return [it.message.id for it, holds in zip(corrections, right, strict=True) if not holds]


def _is_same(one: StoredModel, other: StoredModel) -> bool:
    return (
        one.manifest == other.manifest
        and np.array_equal(one.vocabulary.keys, other.vocabulary.keys)
        and np.array_equal(one.weights.svm, other.weights.svm)
        and np.array_equal(one.weights.evidence, other.weights.evidence)
    )
