"""Answers, and the topics that they may name.

Answers go to the corrections file. The kept messages only mirror it.
"""

import threading
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from router.connectors.base import grouped
from router.corrections.correction import (
    BadCorrection,
    Correction,
    Entry,
    Withdrawal,
    checked,
    is_alike,
)
from router.corrections.file import CorrectionsFile
from router.corrections.topic_changes import LATEST, TopicChanges
from router.message import Message
from router.review_store.schema import NO_TOPIC, Delivery, Kept, Review
from router.review_store.store import KeptMessages
from router.storage.atomic import FileVersion, file_version
from router.training.learn.topics import refusal
from router.unicode import clean
from router.web.live import Live, Loaded
from router.web.problems import Problem, not_kept


class Answer(NamedTuple):
    number: int
    topics: tuple[str, ...] | None  # None confirms those that it has
    revision: int | None = None  # as its reviewer saw it; None overrules anyone
    judged: tuple[str, ...] | None = None  # it says no to these, and nothing of the rest


class Answered(NamedTuple):
    before: Kept
    after: Kept


class Conflict(Problem):
    def __init__(self, kept: Kept) -> None:
        super().__init__(409, "Someone else has changed this message's review in the meantime.")
        self.kept = kept


class Reviews:
    def __init__(self, kept: KeptMessages, store: CorrectionsFile | None) -> None:
        self._kept, self.store = kept, store
        self._lock = threading.Lock()
        self._version: FileVersion = None
        self._by_id: dict[str, list[Correction]] = {}
        self._mirrored_up_to = 0
        self._mirroring = threading.Lock()
        self.changes = TopicChanges()
        self.topics: frozenset[str] = frozenset()  # that corrections name

    def require_store(self) -> CorrectionsFile:
        if self.store is None:
            raise Problem(409, "Answers have nowhere to go: set learn.corrections, and restart.")
        return self.store

    def record(self, answers: Sequence[Answer], by: str, origin: str = "web") -> list[Answered]:
        """On disk when it returns. It never overrules an answer that the reviewer has not seen.

        Such an answer is left out if there are several, and raises `Conflict` if it is alone.
        An answer that someone has given already stays under their name.
        """
        with self._lock:
            pairs = [(kept, it) for it in answers if (kept := self._kept.get(it.number))]
            if not pairs:
                raise not_kept()
            given = {}
            for kept, it in pairs:
                topics = kept.topics if it.topics is None else it.topics
                said = checked(self._message(kept), topics, origin, by, it.judged)
                if not _is_overtaken(kept, it, said):
                    given[kept] = said
                elif len(answers) == 1:
                    raise Conflict(kept)
            new = {kept: it for kept, it in given.items() if not _is_said_already(kept, it)}
            self.require_store().append([*new.values()])
            self._kept.set_reviews({kept.number: _added(kept, it) for kept, it in new.items()})
            self.topics = self.topics.union(*(it.topics for it in new.values()))
            return [Answered(it, self._kept.get(it.number) or it) for it in given]

    def undo(self, answered: Sequence[Answered], by: str) -> list[Kept]:
        """Restores and returns the earlier reviews, except where someone has answered since."""
        with self._lock:
            found = [
                before
                for before, after in answered
                if (now := self._kept.get(after.number)) and now.review == after.review
            ]
            changed = {old.number for old, new in answered if old.review != new.review}
            self._replace([it for it in found if it.number in changed], by)
            return found

    def withdraw(self, number: int, by: str, revision: int | None = None) -> Answered:
        """Raises `Conflict` if the review has changed since `revision`."""
        with self._lock:
            if (before := self._kept.get(number)) is None:
                raise not_kept()
            if revision not in (None, before.revision):
                raise Conflict(before)
            if before.review is None:
                raise Problem(404, "That message has no correction.")
            after = before._replace(review=None)
            self._replace([after], by)
            return Answered(before, after)

    def mirror(self) -> None:
        """Takes in what other programs have added to the file, or a person has cut from it."""
        with self._mirroring:
            if self.store:
                self._mirror(self.store)

    def _mirror(self, store: CorrectionsFile) -> None:
        now, latest = file_version(store.path), self._kept.last_number()
        if (now, latest) == (self._version, self._mirrored_up_to):
            return
        if now != self._version:
            # A message keeps its answer when the same text is answered under another id.
            standing = store.read()
            self._by_id = grouped(standing.with_copies, lambda it: [it.message.id])
            self.changes = standing.changes
            self.topics = frozenset(topic for it in standing.with_copies for topic in it.topics)
            candidates = [it for name in self._by_id for it in self._kept.with_id(name)]
            candidates += self._kept.reviewed()
        else:
            arrived = self._kept.latest(latest - self._mirrored_up_to)
            candidates = [it for it in arrived if it.id in self._by_id]
        corrections = {kept: self._correction_of(kept) for kept in candidates}
        reviews = {kept: self._review(kept, it) if it else None for kept, it in corrections.items()}
        changes = {kept: review for kept, review in reviews.items() if review != kept.review}
        with self._lock:
            if file_version(store.path) == now:  # or else an answer came meanwhile
                self._kept.set_reviews({kept.number: review for kept, review in changes.items()})
                for kept in changes:
                    if (it := corrections[kept]) and it.origin == "imap":  # its owner has moved it
                        moved = Delivery(it.topics or (NO_TOPIC,), is_moved=True)
                        self._kept.set_delivery(kept.number, moved)
                self._version, self._mirrored_up_to = now, latest

    def _correction_of(self, kept: Kept) -> Correction | None:
        message = self._kept.message(kept.number) if kept.has_text else None
        latest_first = reversed(self._by_id.get(kept.id, ()))
        return next((it for it in latest_first if message and is_alike(it.message, message)), None)

    def _review(self, kept: Kept, correction: Correction) -> Review:
        """A review keeps a renamed topic's old name, so that it still matches the routing."""
        topics = correction.applied_to(self.changes.applied(kept.routing.topics) or ())
        is_same = kept.review and {*(self.changes.applied(kept.topics) or ())} == {*topics}
        return Review(kept.topics if is_same else topics, correction.by, correction.judged)

    def _replace(self, wanted: list[Kept], by: str) -> None:
        """A withdrawal takes back every correction with its id, so the others are stored again."""
        messages = [self._message(kept) for kept in wanted]
        ids = {kept.id for kept in wanted}
        entries: list[Entry] = [Withdrawal(name, "web", by=by) for name in sorted(ids)]
        entries += (
            it
            for it in self.require_store().read().with_copies
            if it.message.id in ids
            and not any(it.message.id == own.id and is_alike(it.message, own) for own in messages)
        )
        entries += (
            _as_correction(message, kept.review)
            for kept, message in zip(wanted, messages, strict=True)
            if kept.review
        )
        if entries:
            self.require_store().append(entries)
            self._kept.set_reviews({kept.number: kept.review for kept in wanted})

    def _message(self, kept: Kept) -> Message:
        if (message := self._kept.message(kept.number)) is None:
            raise not_kept()
        return message


def _is_overtaken(kept: Kept, answer: Answer, said: Correction) -> bool:
    """Whether someone has given another answer since its reviewer saw the message."""
    if kept.review is None or answer.revision in (None, kept.revision):
        return False
    meant = kept.routing.topics if answer.topics is None else said.applied_to(kept.topics)
    disputed = {*meant} ^ {*kept.topics}
    return bool(disputed.intersection(kept.review.judged or disputed))


def _is_said_already(kept: Kept, said: Correction) -> bool:
    if not (kept.review and kept.review.by):
        return False
    earlier = _as_correction(said.message, kept.review)
    return earlier.replaces(said) and {*said.applied_to(kept.topics)} == {*kept.topics}


def _added(kept: Kept, said: Correction) -> Review:
    earlier = kept.review.judged if kept.review else ()
    judged = None if earlier is None or said.judged is None else (*earlier, *said.judged)
    return Review(said.applied_to(kept.topics), said.by, judged and tuple(dict.fromkeys(judged)))


def _as_correction(message: Message, review: Review) -> Correction:
    topics = [it for it in review.topics if it in (review.judged or [it])]
    return checked(message, topics, "web", review.by, review.judged)


_KEYS = "123456789abcdefghilmnopqrvwz"  # the page uses the other letters itself


class TopicChoices:
    def __init__(self, live: Live, reviews: Reviews, kept: KeptMessages) -> None:
        self._live, self._reviews, self._kept = live, reviews, kept
        self._lock = threading.Lock()

    def names(self) -> list[str]:
        """The topics on offer, including new ones that no model has learned yet."""
        loaded, candidate = self._live.current(), self._live.candidate()
        known = frozenset(loaded.decider.topics)
        if candidate:  # a topic has its old name until a rename is approved
            known |= {*candidate.model.topics} - {*candidate.model.manifest.former_names.values()}
        return sorted(_with_allowed(known, self._reviews.topics, loaded), key=str.casefold)

    def checked(self, names: Iterable[str]) -> tuple[str, ...]:
        """As the model spells them. Raises BadCorrection for what learning would set aside."""
        known = self.names()
        spelling = {it.casefold(): it for it in known} | {it: it for it in known}
        topics = [spelling.get(it) or spelling.get(it.casefold(), it) for it in map(clean, names)]
        if why := refusal(set(topics) - {"", *known}, set(known), self._live.current().settings):
            raise BadCorrection(why)
        return tuple(topics)

    def keys(self) -> dict[str, str]:
        """By topic, in the keys' order. A topic keeps its key for good, under a new name too."""
        names = self.names()
        with self._lock:
            given = self._kept.topic_keys()
            keys = {self._renamed(topic): key for key, topic in given.items()}
            keys |= {topic: key for key, topic in given.items() if self._renamed(topic) == topic}
            keys = {topic: key for topic, key in keys.items() if topic in names}
            # A removed topic's key is given out last, since people still press it from habit.
            free = sorted((it for it in _KEYS if it not in keys.values()), key=given.__contains__)
            new = [it for it in names if it not in keys and self._renamed(it) == it]
            if free and new:
                volume = self._kept.volume().by_topic
                new.sort(key=lambda it: -sum(volume.get(it, {}).values()))  # the busiest get one
                added = dict(zip(sorted(new[: len(free)], key=str.casefold), free, strict=False))
                self._kept.set_topic_keys({key: topic for topic, key in added.items()})
                keys |= added
        return dict(sorted(keys.items(), key=lambda it: _KEYS.index(it[1])))

    def named_now(self, topic: str) -> str:
        """The current name of a kept message's topic, which may have been renamed or merged."""
        return topic if topic in self._live.current().decider.topics else self._renamed(topic)

    def _renamed(self, topic: str) -> str:
        return self._reviews.changes.current(topic, after=LATEST) or topic


@lru_cache(1)
def _with_allowed(known: frozenset[str], named: frozenset[str], loaded: Loaded) -> frozenset[str]:
    """Other programs can write any name into the corrections file."""
    return known | {it for it in named - known if not refusal({it}, set(known), loaded.settings)}
