"""A model kept in step with its corrections: teach, judge, and make a new version."""

import time
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Lock
from typing import NamedTuple

import numpy as np
from msgspec import structs

from router.config.settings import Settings
from router.connectors.configuration import Misfit
from router.corrections.backlog import GROUP_ORIGIN, Backlog
from router.corrections.correction import Correction
from router.corrections.file import CorrectionsFile
from router.corrections.standing import Standing
from router.corrections.topic_changes import TopicChange, TopicChanges
from router.errors import RouterError, TransientError
from router.message import Message
from router.model import store
from router.model.contents import Evidence, Quality, StoredModel, Svm
from router.model.fit import for_model, with_current_names
from router.model.history import History, Version, locked
from router.pipeline.classify.classifier import Classifier
from router.terminal import say
from router.training.learn import guard, topics
from router.training.learn.data import TrainingData, kept_messages, recorded_data
from router.training.learn.retrainer import Retrainer, Taught, as_example, routed_right
from router.training.learn.teacher import Teacher
from router.training.learn.versions import Versions
from router.training.train.extra_inputs import Hints
from router.training.train.trainer import Progress, Trained

_MOST_BESIDE = 1000
_MOST_REMAKES = 3  # of a candidate that goes out of date while it is being made
_FRESH_SECONDS = 86_400  # then the data is read again, since a mailbox goes on filling


@dataclass(frozen=True, slots=True)
class Outcome:
    corrections: int
    missed: list[str]  # the ids of those that the new model does not route as corrected
    notes: list[str]  # what was passed over or could not be read, and why
    new_topics: list[str]
    held_out: Quality | None
    held_out_before: Quality | None
    objection: str | None  # why the new model is clearly worse
    waiting: int  # moves that are not learned until the user confirms them
    model_id: str | None = None  # None when it was refused
    is_new: bool = False  # it is now live
    is_held: bool = False  # it waits for approval
    llm_answers: int = 0  # that were learned


class Made(NamedTuple):
    model: StoredModel
    version: Version
    data: TrainingData
    beside: Sequence[Message]
    outcome: Outcome


class Updater:
    """It blocks. Keep one, since it holds the training data between updates."""

    def __init__(
        self, versions: Versions, given: TrainingData | None = None, trained: Trained | None = None
    ) -> None:
        """Without `given`, the data is the live version's. `trained` is a model of `given`."""
        self.versions, self._trained = versions, trained
        self.say: Callable[[str], None] = say  # how asking a teacher is going
        self.replacing = Lock()  # held while files are written, so that an exit can wait for it
        self._given = self._data = given
        self._read_for, self._fresh_until = "", 0.0  # the live version that `_data` belongs to
        self._last_retrainer: tuple[object, Retrainer] | None = None

    @property
    def corrections(self) -> CorrectionsFile:
        return self.versions.require_corrections()

    def learn(
        self,
        proposed: Sequence[TopicChange] = (),
        *,
        force: bool = False,
        hold: bool | None = None,
        beside: Sequence[Message] = (),
        progress: Progress = lambda stage, share: None,
    ) -> Outcome:
        """With `hold`, or else `learn.approve`, the new model is only a candidate.

        The `proposed` changes are stored only once a model with them goes live. `beside` are
        messages that were shown beside a group that has just been named, and are not of it.
        """
        hold = self.versions.settings.learn.approve if hold is None else hold
        # Without the lock, a slow learner could overwrite a model that knows later corrections.
        with locked(self.versions.path, "lock"):
            try:
                outcome = self._update(proposed, force, hold, beside, progress)
            except (RouterError, TransientError) as error:
                if not proposed:
                    with suppress(RouterError), self.versions.changing() as backlog:
                        backlog.history.problem = str(error)
                raise
            for _ in range(_MOST_REMAKES):
                if self.versions.backlog().is_candidate_spent:
                    self.versions.reject()
                if not self.versions.backlog().is_candidate_outdated:
                    break
                if (remade := self._update((), False, True, (), progress)).model_id is None:
                    self.versions.reject()
                outcome = remade if hold else outcome
            return outcome

    def checked(self, proposed: Sequence[TopicChange], *, hold: bool) -> list[TopicChange]:
        """The changes, with tidied names. With `hold`, the candidate's valid ones come first."""
        backlog, changes = self.versions.backlog(), list[TopicChange]()
        own = backlog.candidate.proposed if hold else []
        if own or proposed:
            check = partial(
                topics.checked,
                model=store.load(self.versions.path).manifest,
                stored=backlog.standing.changes,
                settings=self.versions.settings,
            )
            by = backlog.candidate.proposed_by
            for change in own:
                with suppress(RouterError):
                    changes.append(check(TopicChange(*change, by), changes))
            for new in proposed:
                changes.append(check(new, changes))
        return changes

    def remake_live(self, without: Container[str] = ()) -> Taught:
        """Fits the live version again, without the answers on messages with these ids."""
        backlog, old = self.versions.backlog(), store.load(self.versions.path)
        retrainer = self._retrainer(backlog, backlog.standing.changes, old)
        if backlog.live.llm_answers:
            retrainer, _ = _advised(retrainer, backlog.standing)
        held, settings = set(backlog.live.answers), for_model(self.versions.settings, old)
        answers = [it for it in backlog.answers() if it.mark in held]
        answers = [it for it in answers if it.message.id not in without]
        beside = _of_no_topic(_kept_beside(backlog, (), hold=False), retrainer.base.model)
        lessons = [it for it in beside if it.message.id not in without]
        corrections, _ = topics.admitted(answers, old.topics, settings)
        if old.manifest.independent:
            data = self._current_data(backlog)
            corrections = topics.as_meant(corrections, backlog.standing, data)
        return retrainer.fit([*lessons, *corrections], settings)

    def consult(
        self,
        backlog: Backlog,
        proposed: Sequence[TopicChange],
        old: StoredModel | None,
        since: float,
    ) -> tuple[Backlog, list[str]]:
        """Asks the teacher, if there is one. Returns the backlog with its answers, and warnings."""
        if not (llm := self.versions.settings.llm):
            return backlog, []
        wanted = Backlog(backlog.standing.plus(proposed), backlog.history)
        retrainer = self._retrainer(wanted, wanted.standing.changes, old)
        teacher, pool = Teacher(retrainer.base.model), retrainer.hints.pool
        notes = teacher.consult(llm, pool, self.corrections, since, self.say)
        return Backlog(self.corrections.read(), backlog.history), notes

    def make(
        self,
        backlog: Backlog,
        proposed: Sequence[TopicChange],
        old: StoredModel | None,
        *,
        hold: bool = False,
        beside: Sequence[Message] = (),
        progress: Progress = lambda stage, share: None,
    ) -> Made:
        """A model of the data and the corrections, judged against `old`. It writes nothing."""
        wanted = Backlog(backlog.standing.plus(proposed), backlog.history)
        changes, answers = wanted.standing.changes, wanted.answers(for_approval=hold)
        progress("Training", 0.0)
        retrainer = self._retrainer(wanted, changes, old)
        base, data = retrainer.base.model, self._current_data(backlog)
        progress("Learning the corrections", 0.5)
        retrainer, left_out = _advised(retrainer, wanted.standing)
        settings = with_current_names(self.versions.settings, base.topics, changes.former_names())
        corrections, set_aside = topics.admitted(answers, base.topics, settings)
        if base.manifest.independent:
            corrections = topics.as_meant(corrections, wanted.standing, data)
        beside = _kept_beside(wanted, beside, hold)
        taught = retrainer.teach([*_of_no_topic(beside, base), *corrections], settings)
        progress("Checking", 0.5)
        known, rival = taught.model.topics, old or base
        former = {was: it for was, it in changes.former_names().items() if it in known}
        manifest = structs.replace(taught.model.manifest, former_names=former)
        new = replace(taught.model, manifest=manifest, sources=data.sources)
        renamed = partial(changes.current, after=len(backlog.standing.changes.all))
        record = backlog.history.get(rival.id).best_lead
        objection, best_lead = guard.judge(taught, rival, base, renamed, record)

        named = {name for it in proposed for name in (it.topic, it.value)}
        named |= {name for it in wanted.for_approval for name in it.topics}
        new_topics = sorted(set(known) - set(rival.topics))
        version = Version(
            id="",
            made_by="learn",
            answers=[it.mark for it in answers],
            llm_digest=wanted.llm_digest,
            llm_answers=len(retrainer.hints.answers),
            changes=changes.plain,
            proposed=[it.plain for it in proposed] if hold else [],
            proposed_topics=[it for it in new_topics if it in named and hold],
            proposed_by=proposed[-1].by if hold and proposed else "",
            best_lead=best_lead,
        )
        holds = routed_right(Classifier(new, settings), [*map(as_example, corrections)])
        outcome = Outcome(
            corrections=len(corrections),
            missed=[corrections[at].message.id for at in np.flatnonzero(~holds)],
            notes=[*backlog.standing.faults, *data.notes, *left_out, *set_aside],
            new_topics=new_topics,
            held_out=new.manifest.held_out,
            held_out_before=rival.manifest.held_out,
            objection=objection,
            waiting=len(wanted.waiting),
            llm_answers=version.llm_answers,
        )
        return Made(new, version, data, beside, outcome)

    def _update(
        self,
        proposed: Sequence[TopicChange],
        force: bool,
        hold: bool,
        beside: Sequence[Message],
        progress: Progress,
    ) -> Outcome:
        versions = self.versions
        with self.replacing, versions.changing() as before:
            old = store.load(versions.path) if versions.path.exists() else None
        hold = hold and old is not None
        changes = self.checked(proposed, hold=hold)
        notes: list[str] = []
        # The teacher is not asked after a rename, merge or retirement.
        if not changes or any(it.action == "describe" for it in changes):
            since = 0 if changes else time.time() - _FRESH_SECONDS
            before, notes = self.consult(before, changes, old, since)
        made = self.make(before, changes, old, hold=hold, beside=beside, progress=progress)
        with self.replacing, versions.changing() as now:
            if _basis(now) == _basis(before):
                outcome = made.outcome
                if force or not outcome.objection:
                    outcome = self._keep(made, now, changes, hold)
                elif not proposed:
                    now.history.problem = f"the new model is clearly worse: {outcome.objection}"
                # A model that the page made must not keep an automatic learner from its own.
                if hold == versions.settings.learn.approve and (hold or not changes):
                    now.history.settled = before.digest
                return replace(outcome, notes=[*notes, *outcome.notes])
        return self._update(proposed, force, hold, beside, progress)  # someone switched meanwhile

    def _keep(
        self, made: Made, backlog: Backlog, changes: list[TopicChange], hold: bool
    ) -> Outcome:
        history, waiting = backlog.history, backlog.candidate
        must_wait = waiting.proposed or backlog.for_approval or waiting.made_by == "train"
        model = _added(made.model, made.version, made.data, made.beside, history)
        outcome = replace(made.outcome, model_id=model.id, is_new=model.id != history.live)
        history.problem = ""
        if hold and outcome.is_new:
            history.set_candidate(model.id)
            return replace(outcome, is_new=False, is_held=True)
        notes = self.versions.switch(history, model, changes).notes
        if hold or not must_wait:
            history.set_candidate("")
        self._read_for = model.id
        return replace(outcome, notes=[*outcome.notes, *notes])

    def _current_data(self, backlog: Backlog) -> TrainingData:
        is_stale = time.monotonic() > self._fresh_until or backlog.history.live != self._read_for
        if self._data is None or (is_stale and not self._given):
            self._data = self._last_retrainer = None
            self._data = recorded_data(backlog, self.versions.settings)
            self._read_for = backlog.history.live
            self._fresh_until = time.monotonic() + _FRESH_SECONDS
        return self._data

    def _retrainer(
        self, backlog: Backlog, changes: TopicChanges, old: StoredModel | None
    ) -> Retrainer:
        """The last one is kept, since making one trains a model."""
        data = self._current_data(backlog)
        kinds: tuple[Evidence, Svm]
        kinds = (old.manifest.evidence, old.manifest.svm) if old else ("learned", "tf-idf")
        # Unconfirmed moves must not be learned from a mailbox's folders either.
        left_out = {it.message.id for it in backlog.waiting}
        kept = [it for it in data.examples if it.message.id not in left_out]
        key = kinds, left_out & {it.message.id for it in data.examples}, changes.plain
        if old and old.manifest.independent:
            data = replace(data, hints=replace(data.hints, independent=True, earlier=[old]))
        if self._last_retrainer is None or self._last_retrainer[0] != key:
            self._last_retrainer = None
            data = replace(data, examples=kept).changed_by(changes)
            trained = None if changes.all or left_out else self._trained
            self._last_retrainer = key, Retrainer(data.examples, *kinds, data.hints, trained)
        return self._last_retrainer[1]


def install_trained(
    trained: Trained, data: TrainingData, path: Path, settings: Settings
) -> tuple[StoredModel, list[str]]:
    """For `router train`: the model that is now live, taught what stands, and what to say of it."""
    versions, notes = Versions(path, settings), list[str]()
    model, version, changes = replace(trained.model, sources=data.sources), Version(id=""), []
    beside: Sequence[Message] = ()
    with locked(path, "lock"):
        with versions.changing() as backlog:
            standing, history = backlog.standing, backlog.history
            old = store.load(path).topics if history.live else ()
        renamed = {standing.changes.current(it) or it for it in model.topics}
        is_related = versions.is_configured or not renamed.isdisjoint(old)
        is_corrected = bool(standing.corrections or standing.changes.in_force)
        is_taught = is_corrected or standing.llm_answers
        if (is_taught and is_related) or (settings.llm and not is_taught):
            # A topic that a rollback set aside is wanted again, since it is in the new data.
            again = [("set_aside", it, "") for it in model.topics]
            wanted = [it for it in standing.changes.plain if it not in again]
            changes = standing.changes.leading_to(wanted)
            updater = Updater(versions, data, trained)
            backlog, notes = updater.consult(backlog, changes, model, since=0)
            made = updater.make(backlog, changes, model)
            if objection := made.outcome.objection:
                notes.append(f"left out the corrections, since with them {objection}")
                changes = []
            else:
                model, version, beside = made.model, made.version, made.beside
                notes += made.outcome.notes
                learned = ["the corrections"] * is_corrected
                if version.llm_answers:
                    learned.append(f"{version.llm_answers:,} model-labelled answers")
                if what := " and ".join(learned):
                    notes.append(f"the model has also learned {what} in {updater.corrections.path}")
        with versions.changing() as backlog:
            version.made_by = "train"
            model = _added(model, version, data, beside, backlog.history)
            try:
                return model, notes + versions.switch(backlog.history, model, changes).notes
            except Misfit as error:
                version.proposed = [it.plain for it in changes]
                backlog.history.set_candidate(model.id)
                refusal = f"{error}\nIt waits as a candidate. Change the configuration, then run"
    raise RouterError(f"{refusal} `router models use {model.id}`")


def _advised(retrainer: Retrainer, standing: Standing) -> tuple[Retrainer, list[str]]:
    """A retrainer that knows the teacher's answers, unless they do harm, and any warnings."""
    if not standing.llm_answers:
        return retrainer, []
    answers, notes = Teacher(retrainer.base.model).trusted(standing)
    advised = retrainer.advised(answers)
    before, after = (it.base.model.manifest.held_out for it in (retrainer, advised))
    if before and after:
        standard_error = (before.micro_f1 * (1 - before.micro_f1) / before.messages) ** 0.5
        if after.micro_f1 < before.micro_f1 - standard_error:
            return retrainer, ["left out the model-labelled answers, which lower held-out micro-F1"]
    return advised, notes


def _added(
    model: StoredModel, version: Version, data: TrainingData, beside: Sequence[Message], to: History
) -> StoredModel:
    version.id, content = store.encoded(model)
    version.data = to.keep_data(data.packed())
    version.beside = to.keep_data(TrainingData((), Hints(pool=beside)).packed()) if beside else ""
    to.add(version, content)
    return replace(model, id=version.id)


def _kept_beside(backlog: Backlog, more: Sequence[Message], hold: bool) -> Sequence[Message]:
    """The `beside` messages to learn. Until a group is approved, its own go in a candidate."""
    version = backlog.live
    if not (hold and any(it.origin == GROUP_ORIGIN for it in backlog.for_approval)):
        more = ()
    elif backlog.candidate.beside:
        version = backlog.candidate
    return [*kept_messages(backlog.history.folder / version.beside), *more][-_MOST_BESIDE:]


def _of_no_topic(beside: Sequence[Message], base: StoredModel) -> list[Correction]:
    """Examples of no topic, which keep a new topic from taking in the groups shown beside it.

    Nobody has judged them, so an answer overrules them, and so does a topic of the base model.
    """
    if base.manifest.independent:
        return []
    decisions, _ = Classifier(base, Settings()).classify(beside)
    return [Correction(it, ()) for it, own in zip(beside, decisions, strict=True) if not own.topics]


def _basis(backlog: Backlog) -> object:
    """If this changes while a model is being made, the model is out of date."""
    return backlog.history.live, backlog.standing.changes.plain, backlog.candidate.proposed
