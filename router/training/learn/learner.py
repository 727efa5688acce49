"""One update of a model file: teach, judge, replace."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from threading import Lock

import numpy as np

from router.config.settings import Settings
from router.model import store
from router.model.contents import Evidence, StoredModel, Svm
from router.pipeline.classify.classifier import Classifier
from router.storage.corrections.correction import Correction
from router.training.datasets.example import Example
from router.training.learn import guard, versions
from router.training.learn.robustness import routed_right
from router.training.learn.teacher import Teacher
from router.training.learn.topics import admitted


@dataclass(frozen=True, slots=True)
class Outcome:
    corrections: int
    missed: list[str]  # the ids of those that the new model does not route as corrected
    set_aside: list[str]  # for each correction that was not taught, the reason
    new_topics: list[str]
    held_out: float | None  # micro-F1
    held_out_before: float | None
    objection: str | None  # why the new model is clearly worse
    model_id: str | None = None  # None when it was refused
    is_new: bool = False  # the file was replaced


class Learner:
    def __init__(self, data: Sequence[Example], path: Path) -> None:
        self.replacing = Lock()  # whoever holds it can exit without leaving a draft behind
        self._path = path
        self._teacher = lru_cache(maxsize=1)(partial(Teacher, data))

    def learn(
        self, corrections: Sequence[Correction], settings: Settings, *, force: bool = False
    ) -> Outcome:
        old = store.load(self._path) if self._path.exists() else None
        teacher = self._teacher(*_kinds(old))
        base = teacher.base.model
        corrections, set_aside = admitted(corrections, base.topics, settings)
        taught = teacher.teach(corrections, settings)
        new, rival = taught.model, old or base
        outcome = Outcome(
            corrections=len(corrections),
            missed=_missed(corrections, Classifier(new, settings)),
            set_aside=set_aside,
            new_topics=sorted(set(new.topics) - set(rival.topics)),
            held_out=_held_out(new),
            held_out_before=_held_out(rival),
            objection=guard.objection(taught, rival),
        )
        if outcome.objection and not force:
            return outcome
        if old and _is_same(old, new):  # writing it again would overwrite the one kept for rollback
            return replace(outcome, model_id=old.id)
        with self.replacing:
            return replace(outcome, model_id=versions.install(new, self._path), is_new=True)


def _kinds(old: StoredModel | None) -> tuple[Evidence, Svm]:
    return (old.manifest.evidence, old.manifest.svm) if old else ("learned", "tf-idf")


def _missed(corrections: Sequence[Correction], classifier: Classifier) -> list[str]:
    right = routed_right(classifier, [Example(it.message, it.topics) for it in corrections])
    return [it.message.id for it, holds in zip(corrections, right, strict=True) if not holds]


def _held_out(model: StoredModel) -> float | None:
    return model.manifest.held_out.micro_f1 if model.manifest.held_out else None


def _is_same(one: StoredModel, other: StoredModel) -> bool:
    return (
        one.manifest == other.manifest
        and np.array_equal(one.vocabulary.keys, other.vocabulary.keys)
        and np.array_equal(one.weights.svm, other.weights.svm)
        and np.array_equal(one.weights.evidence, other.weights.evidence)
    )
