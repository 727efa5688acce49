"""Which corrections stand, under which names, and which wait for the user's word."""

import hashlib
from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from copy import copy
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from router.corrections.correction import Correction, Entry, Withdrawal, is_alike, wording
from router.corrections.topic_changes import TopicChange, TopicChanges

_MOST_COMPARED = 32  # keeps the time linear when a producer gives every message one id
_TEXT_DIGITS, _TOPICS_DIGITS = 12, 4  # of a mark

MOST_TO_NO_TOPIC = 20
MOST_TO_A_TOPIC = 50  # filling a new folder is ordinary teaching
_LONGEST_GAP_SECONDS = 15 * 60
_UNSPOKEN_ORIGIN = "imap"  # any other correction was made on purpose


class _Numbered(NamedTuple):
    number: int  # among the file's entries
    correction: Correction


class Standing:
    """What a file's entries add up to. It never changes, so threads can share it.

    The latest correction of each message stands. A copy under another id is the same message, and
    so is a like text under the same id. A withdrawal takes back every correction with its id.
    """

    def __init__(self, entries: Iterable[Entry] = (), faults: Iterable[str] = ()) -> None:
        self.faults = tuple(faults)  # one for each line that was passed over
        self.entries: tuple[Entry, ...] = ()
        self._by_id: dict[str, tuple[_Numbered, ...]] = {}
        self._take(tuple(entries))

    def plus(self, entries: Iterable[Entry]) -> "Standing":
        """As if these were added to the file."""
        longer = copy(self)
        longer._by_id = dict(self._by_id)
        longer._take(tuple(entries))
        return longer

    def naming_others(self, topics: Collection[str]) -> list[Correction]:
        """Those that name a topic which is not among these."""
        known = {it.casefold() for it in topics}
        return [it for it in self.corrections if {*map(str.casefold, it.topics)} - known]

    def waiting(self, learned: Container[str] = ()) -> list[Correction]:
        """Many mails moved to one folder at once. Those whose mark is `learned` wait no more.

        Someone who drags a week's filing back to the Inbox is starting again, and does not mean
        that none of it has a topic. Held-out data cannot show the harm, which lies in newer mail.
        """
        moves = defaultdict(list)
        for it in self.corrections:
            if it.origin == _UNSPOKEN_ORIGIN and it.mark not in learned:
                moves[it.topics].append(it)
        return [
            correction
            for topics, own in moves.items()
            for burst in _bursts(own)
            if len(burst) > (MOST_TO_A_TOPIC if topics else MOST_TO_NO_TOPIC)
            for correction in burst
        ]

    def _take(self, entries: tuple[Entry, ...]) -> None:
        for number, entry in enumerate(entries, len(self.entries)):
            if isinstance(entry, Withdrawal):
                self._by_id.pop(entry.id, None)
            elif isinstance(entry, Correction):
                namesakes = self._by_id.get(entry.message.id, ())
                recent = namesakes[-_MOST_COMPARED:]
                self._by_id[entry.message.id] = (
                    *namesakes[:-_MOST_COMPARED],
                    *(it for it in recent if not is_alike(it.correction.message, entry.message)),
                    _Numbered(number, _marked(entry)),
                )
        self.entries += entries
        changes = {n: it for n, it in enumerate(self.entries) if isinstance(it, TopicChange)}
        self.changes, changed_at = TopicChanges(changes.values()), list(changes)
        renamed = [
            (it, self.changes.applied(it.topics, after=bisect(changed_at, number)))
            for number, it in sorted(chain.from_iterable(self._by_id.values()))
        ]
        latest = {text_of_mark(it.mark): it for it, _ in renamed}
        # Both are oldest first, with the topics' current names.
        self.corrections: list[Correction] = []  # to learn from
        self.with_copies: list[Correction] = []  # to show: each copy keeps its own
        for it, topics in renamed:
            if topics is not None:
                self.with_copies.append(it if topics == it.topics else replace(it, topics=topics))
                if latest[text_of_mark(it.mark)] is it:
                    self.corrections.append(self.with_copies[-1])


def text_of_mark(mark: str) -> str:
    """The part that all corrections of one text share."""
    return mark[:_TEXT_DIGITS]


def digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def waiting_advice(waiting: int) -> str:
    return (
        f"{waiting:,} moves were made at once, and are not learned yet;"
        " `router correct --confirm` takes them as corrections, and `--discard` drops them"
    )


def _marked(correction: Correction) -> Correction:
    text, topics = digest(wording(correction.message)), digest(correction.topics)
    return replace(correction, mark=text[:_TEXT_DIGITS] + topics[:_TOPICS_DIGITS])


def _bursts(moves: list[Correction]) -> Iterator[list[Correction]]:
    burst: list[Correction] = []
    for move in sorted(moves, key=lambda it: it.seconds):
        if burst and move.seconds - burst[-1].seconds > _LONGEST_GAP_SECONDS:
            yield burst
            burst = []
        burst.append(move)
    yield burst
