"""A model file kept in step with its corrections file. The commands and the web page use it."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from threading import Lock

from router.config.settings import Settings
from router.corrections.correction import wording
from router.corrections.file import CorrectionsFile
from router.corrections.standing import Standing
from router.corrections.topic_changes import TopicChange, TopicChanges
from router.errors import RouterError
from router.model import store as model_store
from router.training.learn import topics as topic_checks
from router.training.learn import versions
from router.training.learn.data import TrainingData, recorded_data
from router.training.learn.learner import Learner, Outcome, Progress

# Turning down the model that waits for approval. The command and the web page use it.


def reject(
    path: Path,
    store: CorrectionsFile | None,
    model_id: str | None = None,
    *,
    origin: str,
    by: str = "",
) -> list[TopicChange]:
    """Returns the topic changes that go with it, which the next update would otherwise repeat.

    `model_id` is the candidate that was looked at.
    """
    with versions.one_update_at_a_time(path):
        versions.existing_candidate(path)
        if model_id:
            versions.candidate_id(path, model_id)
        unapproved = []
        if (first := versions.read(path).first_unapproved_change) is not None:
            if store is None:
                raise RouterError(
                    "the candidate changes topics, which must be taken back in the corrections:"
                    " give --corrections FILE, or a --config that has learn.corrections"
                )
            changes = [it for it in store.read().entries if isinstance(it, TopicChange)]
            unapproved = changes[first:]
            if reversal := _reversal(TopicChanges(changes), TopicChanges(changes[:first])):
                store.append([replace(it, origin=origin, by=by) for it in reversal])
        versions.drop_candidate(path)
        versions.settle_topic_changes(path)
    return unapproved


def _reversal(now: TopicChanges, before: TopicChanges) -> list[TopicChange]:
    """What leads from `now` back to `before`. A change that was restored is made again."""
    unwanted, wanted = now.in_force, before.in_force
    while unwanted and wanted and unwanted[0] == wanted[0]:
        del unwanted[0], wanted[0]
    return [TopicChange("restore", it.topic) for it in reversed(unwanted)] + wanted


_FRESH_SECONDS = 86_400  # a mailbox goes on filling


class Updater:
    """It blocks. Keep one, since it holds the training data between updates."""

    def __init__(
        self,
        settings: Settings,
        model: Path | None = None,
        store: CorrectionsFile | None = None,
        load: Callable[[], TrainingData] | None = None,
    ) -> None:
        """Without `load`, the data is read from where the model says that it came from."""
        if (model := model or settings.model) is None:
            raise RouterError("learning needs the key model")
        if store is None:
            if settings.learn.corrections is None:
                raise RouterError("learning needs the key learn.corrections")
            store = CorrectionsFile(settings.learn.corrections, settings.read)
        self.settings, self.path, self.store = settings, model, store
        self.replacing = Lock()  # whoever holds it can exit without leaving a draft behind
        self._load = load
        self._learner: Learner | None = None
        self._fresh_until = 0.0

    def learn(
        self,
        *,
        force: bool = False,
        hold: bool | None = None,
        progress: Progress = lambda stage, share: None,
    ) -> Outcome:
        """With `hold`, or else `learn.approve`, the new model is only a candidate."""
        with versions.one_update_at_a_time(self.path):
            return self._update([], force, hold, progress)

    def change_topic(
        self,
        change: TopicChange,
        *,
        force: bool = False,
        hold: bool | None = None,
        progress: Progress = lambda stage, share: None,
    ) -> Outcome:
        """The change is stored only if a model with it is accepted."""
        with versions.one_update_at_a_time(self.path):
            earlier = self.store.read().changes
            topics = model_store.load(self.path).topics
            change = topic_checks.checked(change, topics, earlier, self.settings)
            return self._update([change], force, hold, progress)

    def store_changes(self, changes: Sequence[TopicChange]) -> None:
        """Until a model with them is in use, rejecting the candidate takes them back."""
        if not changes:
            return
        remembered = versions.read(self.path)
        if remembered.first_unapproved_change is None:
            stored = sum(isinstance(it, TopicChange) for it in self.store.read().entries)
            remembered.first_unapproved_change = stored
            versions.write(self.path, remembered)
        self.store.append(changes)

    def is_due(self) -> bool:
        """Whether the corrections have changed, or the model was trained anew without them."""
        standing = self.store.read()
        remembered = versions.read(self.path)
        if self._is_newly_trained(remembered):
            return bool(standing.entries)
        return remembered.corrections_digest != _digest(standing)

    def _update(
        self, proposed: list[TopicChange], force: bool, hold: bool | None, progress: Progress
    ) -> Outcome:
        progress("Reading the training data", 0.0)
        learner = self._current_learner()
        standing = self.store.read().plus(proposed)
        waiting = standing.waiting()
        unlearned = {it.mark for it in waiting}
        corrections = [it for it in standing.corrections if it.mark not in unlearned]
        outcome = learner.learn(
            corrections,
            self.settings,
            changes=standing.changes,
            # A mailbox that is the training data already has them in their new folder.
            left_out={it.message.id for it in waiting},
            force=force,
            hold=self.settings.learn.approve if hold is None else hold,
            progress=progress,
            before_writing=lambda: self.store_changes(proposed),
        )
        if self.path.exists() and (outcome.model_id or not proposed):
            with self.replacing:
                remembered = versions.read(self.path)
                remembered.corrections_digest = _digest(standing)
                remembered.model_id = model_store.load(self.path).id
                if outcome.model_id and not outcome.is_held:
                    remembered.first_unapproved_change = None
                versions.write(self.path, remembered)
        return replace(
            outcome, set_aside=[*standing.faults, *outcome.set_aside], waiting=len(waiting)
        )

    def _current_learner(self) -> Learner:
        if self._load is None and (
            time.monotonic() > self._fresh_until or self._is_newly_trained(versions.read(self.path))
        ):
            self._learner = None
        if self._learner is None:
            data = self._load() if self._load else recorded_data(self.path, self.settings)
            self._learner = Learner(data, self.path, self.replacing)
            self._fresh_until = time.monotonic() + _FRESH_SECONDS
        return self._learner

    def _is_newly_trained(self, remembered: versions.History) -> bool:
        return not self.path.exists() or model_store.load(self.path).id != remembered.model_id


def _digest(standing: Standing) -> str:
    """Of what an update would learn from, whenever that was stored."""
    corrections = [(wording(it.message), it.topics, it.origin) for it in standing.corrections]
    changes = [(it.action, it.topic, it.value) for it in standing.changes.in_force]
    return hashlib.sha256(ascii((corrections, changes)).encode()).hexdigest()[:16]
