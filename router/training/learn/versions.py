"""Changing which version of a model is live. The commands, the learner and the page all use it.

The corrections file holds the topic changes of the live version and no others, so every switch
brings it into line. A candidate's own changes stay in the history until it is approved.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from router.config.settings import Settings
from router.connectors.configuration import require_fit
from router.corrections.backlog import GROUP_ORIGIN, Backlog
from router.corrections.correction import Entry, Withdrawal
from router.corrections.file import CorrectionsFile
from router.corrections.standing import Standing
from router.corrections.topic_changes import TopicChange, TopicChanges
from router.errors import RouterError
from router.model import store
from router.model.contents import StoredModel
from router.model.history import Change, Format1, History, beside, locked

_MOST_NAMED = 5


class Overtaken(RouterError):
    """The versions are no longer as they were when someone looked at them."""


class Switch(NamedTuple):
    model_id: str
    notes: list[str]  # what else has changed, or deserves a look


class Versions:
    def __init__(
        self,
        path: Path,
        settings: Settings,
        corrections: CorrectionsFile | None = None,
        origin: str = "command",
        by: str = "",
    ) -> None:
        """Without `corrections` it takes the configured file, or else the one last learned from."""
        self.path, self.settings, self._origin, self._by = path, settings, origin, by
        # A configuration may be given only for its way of reading, or for a login.
        named = settings.model or path
        self.is_configured = bool(settings.model_fields_set) and named.resolve() == path.resolve()
        if self.is_configured and settings.model_url:
            raise RouterError(
                "the model is fetched from a URL, so it is taught and switched where it is served"
            )
        file = settings.learn.corrections if self.is_configured else None
        if not (corrections or file) and (recorded := History.of(path).corrections):
            file = path.parent / recorded if (path.parent / recorded).exists() else None
        if settings.llm and not file:
            file = beside(path, "corrections")  # its answers must be kept somewhere
        self.corrections = corrections or (CorrectionsFile(file, settings.read) if file else None)

    def require_corrections(self) -> CorrectionsFile:
        if self.corrections is None:
            raise RouterError("give --corrections FILE, or a --config that has learn.corrections")
        return self.corrections

    def backlog(self) -> Backlog:
        return Backlog.of(self.path, self.corrections.read() if self.corrections else Standing())

    @contextmanager
    def changing(self) -> Iterator[Backlog]:
        """Its history is saved on the way out, unless that is by an error."""
        with locked(self.path, "switch"):
            if not self.corrections:
                History.of(self.path, _refuse_unapproved_changes)
            backlog = self.backlog()
            if backlog.history.version == 1 and backlog.live.changes is not None:
                self.store(backlog.standing.changes.leading_to(backlog.live.changes))
                backlog.history.save()
                backlog = self.backlog()
            if self.corrections:
                recorded = os.path.relpath(self.corrections.path, self.path.parent)
                backlog.history.corrections = recorded
            yield backlog
            backlog.history.save()

    def roll_back(self, expected: str | None = None) -> Switch:
        """A second rollback undoes the first. `expected` is the version that was looked at."""
        with self.changing() as backlog:
            if not (previous := backlog.history.previous):
                raise RouterError(
                    f"{self.path} has no previous version to go back to;"
                    " `router models list` shows those that are kept"
                )
            if expected not in (None, previous):
                raise Overtaken(f"model {previous} has taken the place of {expected}")
            return self._return_to(previous, backlog)

    def use(self, model_id: str) -> Switch:
        with self.changing() as backlog:
            if model_id == backlog.history.candidate != "":
                return self._approve(backlog)
            return self._return_to(model_id, backlog)

    def approve(self, expected: str | None = None) -> Switch:
        with self.changing() as backlog:
            _require_candidate(backlog.history, expected)
            return self._approve(backlog)

    def reject(self, expected: str | None = None) -> list[str]:
        """Returns the topic changes and groups that are dropped with it. Other answers stay."""
        with self.changing() as backlog:
            _require_candidate(backlog.history, expected)
            dropped = [str(TopicChange(*it)) for it in backlog.candidate.proposed]
            grouped = [it for it in backlog.for_approval if it.origin == GROUP_ORIGIN]
            named = {name for it in backlog.for_approval if it not in grouped for name in it.topics}
            new = backlog.candidate.proposed_topics
            aside = [TopicChange("set_aside", it) for it in new if it in named]
            self.store([*(Withdrawal(it.message.id) for it in grouped), *aside])
            backlog.history.set_candidate("")
        return dropped + sorted({f"the group {name}" for it in grouped for name in it.topics})

    def switch(
        self, history: History, model: StoredModel, changes: Sequence[TopicChange]
    ) -> Switch:
        """The one way by which a version goes live. Call it while `changing`."""
        notes = []
        if history.live:
            self.require_fit(model)
            old = store.load(self.path).topics
            if not {*old} & {*model.topics, *model.manifest.former_names}:
                notes.append(f"model {model.id} shares no topic with model {history.live}")
        self.store(changes)
        history.put_in_use(model.id)
        history.settled = history.problem = ""
        return Switch(model.id, notes)

    def require_fit(self, model: StoredModel) -> None:
        if self.is_configured:
            require_fit(self.settings, model)

    def store(self, entries: Sequence[Entry]) -> None:
        if entries and self.corrections:
            signed = (replace(it, origin=self._origin, by=it.by or self._by) for it in entries)
            self.corrections.append(list(signed))

    def _approve(self, backlog: Backlog) -> Switch:
        candidate = backlog.candidate
        if self.corrections and backlog.is_candidate_outdated:
            raise RouterError(
                "an answer, a topic or the training data has changed since the candidate was made;"
                " learn again to bring it up to date"
            )
        proposed = [TopicChange(*it, by=candidate.proposed_by) for it in candidate.proposed]
        return self.switch(backlog.history, _load(backlog.history, candidate.id), proposed)

    def _return_to(self, model_id: str, backlog: Backlog) -> Switch:
        history, changes = backlog.history, backlog.standing.changes
        model, leaving = _load(history, model_id), history.live
        if model_id == leaving or not self.corrections:
            return self.switch(history, model, [])
        if (held := history.get(model_id).changes) is None:
            held = _evident_in(model, changes.plain)
        # A topic that came by answers or by data would otherwise return with the next update.
        after = TopicChanges([*changes.all, *changes.leading_to(held)])
        known = store.load(self.path).topics if leaving else ()
        lost = {after.current(it, after=len(changes.all)) for it in known}
        lost |= {it.topic for it in changes.in_force if it.action == "set_aside"} - {
            topic for action, topic, _ in held if action == "set_aside"
        }
        taught = {it for answer in backlog.standing.corrections for it in answer.topics}
        described = {it.topic for it in changes.in_force if it.action == "describe"} - taught
        aside = sorted(filter(None, lost - {*model.topics} - described))
        steps = changes.leading_to([*held, *(("set_aside", it, "") for it in aside)])
        notes = self.switch(history, model, steps).notes
        history.settled = Backlog(self.corrections.read(), history).digest
        notes += (
            f"the topic {it} stays out of later models; `router topic restore` brings it back"
            for it in aside[:_MOST_NAMED]
        )
        return Switch(model_id, notes)


def _load(history: History, model_id: str) -> StoredModel:
    if model_id not in history.versions or (file := history.file_of(model_id)) is None:
        raise RouterError(f"there is no version {model_id}; `router models list` shows them")
    return store.load(file)


def _require_candidate(history: History, expected: str | None) -> None:
    if not history.candidate:
        raise Overtaken(f"no model is waiting for approval: there is no {history.model}.candidate")
    if expected not in (None, history.candidate):
        newer = history.candidate
        raise Overtaken(f"model {newer} has taken the place of the candidate {expected}")


def _evident_in(model: StoredModel, changes: list[Change]) -> list[Change]:
    """Guesses an unrecorded version's changes: all up to the last one that its topics show."""

    def is_held(action: str, topic: str, value: str) -> bool:
        if action == "describe":
            return model.manifest.descriptions.get(topic) == value
        return topic not in model.topics and (not value or value in model.topics)

    return changes[: max((n for n, it in enumerate(changes, 1) if is_held(*it)), default=0)]


def _refuse_unapproved_changes(_: History, old: Format1) -> None:
    if old.first_unapproved_change is not None:
        raise RouterError(
            "the candidate's topic changes are among the corrections:"
            " give --corrections FILE, or a --config that has learn.corrections"
        )
