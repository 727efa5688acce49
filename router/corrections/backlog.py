"""How far a model's versions are behind the corrections. Every part of the router asks this."""

import time
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from router.config.settings import Learning
from router.corrections.correction import Correction, wording
from router.corrections.standing import Standing, digest, text_of_mark
from router.corrections.topic_changes import TopicChange, TopicChanges
from router.errors import RouterError
from router.model.history import Format1, History, beside

if TYPE_CHECKING:
    from router.corrections.file import CorrectionsFile

GROUP_ORIGIN = "group"  # answers that name a group of messages, and wait with their candidate
_STALLED_SECONDS = 3600


class Backlog:
    def __init__(self, standing: Standing, history: History) -> None:
        self.standing, self.history = standing, history
        self.live, self.candidate = history.get(history.live), history.get(history.candidate)
        learned = {mark for it in history.versions.values() for mark in it.answers}
        self.waiting = standing.waiting(learned)  # moves that the user must confirm
        approved = {mark for it in history.versions.values() if it.was_live for mark in it.answers}
        new = {it.casefold() for it in self.candidate.proposed_topics}
        self.for_approval = [  # no live model learns them until the candidate is approved
            it
            for it in standing.corrections
            if it.mark not in approved
            and (it.origin == GROUP_ORIGIN or new.intersection(map(str.casefold, it.topics)))
        ]
        self.llm_digest = digest([it.mark for it in said]) if (said := standing.llm_answers) else ""
        marks = sorted(it.mark for it in self.answers())
        self.digest = digest((marks, standing.changes.plain)) + self.llm_digest

    @classmethod
    def of(cls, model: Path, standing: Standing) -> "Backlog":
        """Reads the model's history. An old format is migrated in memory only."""
        return cls(standing, History.of(model, lambda new, old: _migrate(new, old, standing)))

    def answers(self, *, for_approval: bool = False) -> list[Correction]:
        """Those that an update learns from."""
        left = {it.mark for it in (*self.waiting, *(() if for_approval else self.for_approval))}
        return [it for it in self.standing.corrections if it.mark not in left]

    @property
    def unlearned(self) -> list[Correction]:
        held = {*self.live.answers, *self.candidate.answers}
        return [it for it in self.answers(for_approval=True) if it.mark not in held]

    @property
    def is_behind(self) -> bool:
        live = self.live
        return self.digest != digest((sorted(live.answers), live.changes or [])) + live.llm_digest

    @property
    def is_due(self) -> bool:
        """Whether a running learner has work. It does not redo what was rolled back or refused."""
        return self.is_behind and self.digest != self.history.settled

    @property
    def is_candidate_outdated(self) -> bool:
        """Whether approving it would undo a withdrawal, a change to a topic, or new training."""
        if self.candidate.changes is None:
            return False
        if self.live.made_by == "train" and self.live.made_at > self.candidate.made_at:
            return True
        if self.candidate.llm_answers and not self.llm_digest:
            return True
        standing = {text_of_mark(it.mark) for it in self.standing.with_copies}
        own = {*map(text_of_mark, self.candidate.answers)} - {*map(text_of_mark, self.live.answers)}
        proposed = [TopicChange(*it) for it in self.candidate.proposed]
        changes = TopicChanges([*self.standing.changes.all, *proposed])
        return bool(own - standing) or changes.plain != self.candidate.changes

    @property
    def is_candidate_spent(self) -> bool:
        """Whether all that it adds to the live version has been taken back."""
        has_more = self.is_behind or self.for_approval or self.candidate.proposed
        return self.is_candidate_outdated and not has_more and self.candidate.made_by == "learn"

    def trouble(self, keys: Learning) -> str:
        """Why corrections are not being learned, if they are not."""
        if self.is_behind and self.history.problem:
            return self.history.problem
        if self.is_due and self.unlearned and (keys.automatic or keys.feedback_topic):
            record = beside(self.history.model, "history")
            last_update = record.stat().st_mtime if record.exists() else 0
            since = max(last_update, min(it.seconds for it in self.unlearned))
            if time.time() - since > _STALLED_SECONDS:
                return "corrections have waited for over an hour, so the learner may not be running"
        return ""


def learning_state(model: Path, corrections: "CorrectionsFile", keys: Learning) -> tuple[int, str]:
    """For `check`, the metrics and the page: how many answers are not learned, and any trouble."""
    try:
        backlog = Backlog.of(model, corrections.read())
    except RouterError as error:
        return 0, str(error)
    return len(backlog.unlearned), backlog.trouble(keys)


def _migrate(history: History, old: Format1, standing: Standing) -> None:
    """Format 1 knew no versions, and kept a candidate's topic changes among the corrections."""
    changes, first = standing.changes.all, old.first_unapproved_change
    waiting = {it.mark for it in standing.waiting()}
    for version in map(history.get, (history.previous, old.model_id, history.candidate)):
        made = datetime.fromisoformat(version.made_at).timestamp() if version.id else 0
        earlier = (it for it in standing.corrections if it.seconds <= made)
        version.answers = [it.mark for it in earlier if it.mark not in waiting]
    if first is not None:
        history.get(history.live).changes = TopicChanges(changes[:first]).plain
        history.get(history.candidate).changes = standing.changes.plain
        history.get(history.candidate).proposed = [it.plain for it in changes[first:]]
    seen = [(wording(it.message), it.topics, it.origin) for it in standing.corrections]
    is_unchanged = old.corrections_digest == digest((seen, standing.changes.plain))
    if old.model_id == history.live and is_unchanged:
        approved = standing.changes.leading_to(TopicChanges(changes[:first]).plain)
        history.settled = Backlog(standing.plus(approved), history).digest
