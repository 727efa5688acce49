"""One update of a model file: teach, judge, replace."""

import math
from collections.abc import Callable, Sequence, Set
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from msgspec import structs

from router.config.settings import Settings
from router.corrections.correction import Correction
from router.corrections.topic_changes import TopicChanges
from router.model import store
from router.model.contents import Evidence, Quality, StoredModel, Svm
from router.pipeline.classify.classifier import Classifier
from router.training.datasets.example import Example
from router.training.evaluate.quality import measure
from router.training.learn import versions
from router.training.learn.data import TrainingData
from router.training.learn.teacher import Taught, Teacher, routed_right
from router.training.learn.topics import admitted

# Whether a new model is clearly worse than the one that it would replace, or the best so far.
#
# The old model has seen the training data, so it would win any contest on it. What is compared
# is each model's quality on held-out folds, which its manifest records.

TOLERANCE = 0.05  # of micro-F1
_STANDARD_ERRORS = 2.0


def against_last(new: Taught, old: StoredModel, changes: TopicChanges) -> str | None:
    before, after = old.manifest.held_out, new.model.manifest.held_out
    if before is None:
        return None
    if lost := _lost_topics(before, new.model, changes):
        return f"it has no example of {', '.join(lost)}"
    # Scores over other topics cannot be compared: retiring an easy topic lowers them.
    if has_fewer_topics_now(old, changes):
        return None
    if after is None:
        return "it has too few messages to hold any out"
    if not _is_clearly_under(after, before):
        return None
    # More data can be harder data. Then the old model, for all that it has seen, is no better.
    if after.messages > before.messages and not _is_clearly_under(
        after, _quality(old, new.held_out)
    ):
        return None
    return (
        f"its micro-F1 on {after.messages:,} held-out messages is {after.micro_f1:.3f}, "
        f"and the old one's was {before.micro_f1:.3f}"
    )


def against_best(new: StoredModel, base: StoredModel, best_lead: float) -> str | None:
    """So that small losses cannot add up. `base` is the model of the data alone."""
    after, plain = new.manifest.held_out, base.manifest.held_out
    if after is None or plain is None:
        return None
    best = structs.replace(plain, micro_f1=min(max(plain.micro_f1 + best_lead, 0.0), 1.0))
    if not _is_clearly_under(after, best):
        return None
    return (
        f"its micro-F1 on {after.messages:,} held-out messages is {after.micro_f1:.3f}, "
        f"and the best earlier one's was {best.micro_f1:.3f}"
    )


def lead_over(model: StoredModel, base: StoredModel) -> float:
    """In micro-F1, over the model of the data alone. It is 0 where the two cannot be compared."""
    ours, plain = model.manifest.held_out, base.manifest.held_out
    if ours is None or plain is None or ours.messages != plain.messages:
        return 0.0
    return ours.micro_f1 - plain.micro_f1


def has_fewer_topics_now(model: StoredModel, changes: TopicChanges) -> bool:
    """Whether some of its topics have since been merged or retired."""
    return len({changes.current(topic) for topic in model.topics} - {None}) < len(model.topics)


def _quality(model: StoredModel, examples: list[Example]) -> Quality:
    decisions, _ = Classifier(model, Settings()).classify([it.message for it in examples])
    return measure(decisions, [it.topics for it in examples], words=0)


def _is_clearly_under(one: Quality, other: Quality) -> bool:
    variance = sum(it.micro_f1 * (1 - it.micro_f1) / it.messages for it in (one, other))
    return other.micro_f1 - one.micro_f1 > max(TOLERANCE, _STANDARD_ERRORS * math.sqrt(variance))


def _lost_topics(before: Quality, new: StoredModel, changes: TopicChanges) -> list[str]:
    """Data that lacks whole topics can score well on the rest."""
    kept = {name for name, size in zip(new.topics, new.manifest.examples, strict=True) if size}
    # A topic whose renaming was taken back is there under its earlier name.
    kept |= {
        it.value
        for it in changes.taken_back
        if it.action == "rename" and changes.current(it.topic) in kept
    }
    lost = {
        name: it.examples
        for name, it in before.topics.items()
        if name not in kept and changes.current(name) not in (None, *kept)
    }
    return sorted(lost) if sum(lost.values()) > TOLERANCE * before.messages else []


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
        own_lead = 0.0 if has_fewer_topics_now(rival, changes) else lead_over(rival, base)
        best_lead = versions.read(self._path).best_leads.get(rival.id, own_lead)
        outcome = Outcome(
            corrections=len(corrections),
            missed=_missed(corrections, Classifier(new, settings)),
            set_aside=set_aside,
            new_topics=sorted(set(new.topics) - set(rival.topics)),
            held_out=new.manifest.held_out,
            held_out_before=rival.manifest.held_out,
            objection=against_last(taught, rival, changes) or against_best(new, base, best_lead),
        )
        if outcome.objection and not force:
            return outcome
        lead = lead_over(new, base)
        with self._replacing:
            before_writing()
            if old and _is_same(old, new):  # writing it would overwrite the one kept for rollback
                versions.drop_candidate(self._path)
                return replace(outcome, model_id=old.id)
            hold = hold and old is not None
            model_id = (versions.propose if hold else versions.install)(new, self._path)
            remembered = versions.read(self._path)
            # A loss that the user has accepted is the level to keep from then on.
            remembered.note_lead(model_id, lead if outcome.objection else max(lead, best_lead))
            versions.write(self._path, remembered)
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
