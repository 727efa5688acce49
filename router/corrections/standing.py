"""Which corrections stand, under which names, and which wait for the user to confirm them."""

import hashlib
from bisect import bisect
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator
from copy import copy
from dataclasses import replace
from itertools import chain

from router.corrections.correction import Correction, Entry, Withdrawal, is_alike, wording
from router.corrections.topic_changes import TopicChange, TopicChanges
from router.message import Message

_MOST_COMPARED = 32  # keeps the time linear when a producer gives every message one id
_TEXT_DIGITS, _TOPICS_DIGITS = 12, 4  # of a mark

MOST_TO_NO_TOPIC = 20
MOST_TO_A_TOPIC = 50  # filling a new folder is ordinary teaching
_LONGEST_GAP_SECONDS = 15 * 60
_MOVE_ORIGIN = "imap"  # any other correction was made on purpose
_Numbered = tuple[int, Correction]  # with its position among the file's entries


class Standing:
    """What a file's entries add up to. It never changes, so threads can share it.

    The latest correction of each message stands. A copy under another id is the same message, and
    so is a like text under the same id. A withdrawal takes back every correction with its id.
    An answer for some topics leaves what was said of the others. The answers of language models
    are kept apart, since they are no corrections.
    """

    def __init__(self, entries: Iterable[Entry] = (), faults: Iterable[str] = ()) -> None:
        self.faults = tuple(faults)  # one for each line that was passed over
        self.entries: tuple[Entry, ...] = ()
        self._by_id: dict[str, tuple[_Numbered, ...]] = {}
        self._of_llm: tuple[_Numbered, ...] = ()
        self._take(tuple(entries))

    def plus(self, entries: Iterable[Entry]) -> "Standing":
        """As if these were added to the file."""
        longer = copy(self)
        longer._by_id = dict(self._by_id)
        longer._take(tuple(entries))
        return longer

    @property
    def complete(self) -> list[Correction]:
        """Of `with_copies`, those that give all of a message's topics, and so say where it goes."""
        return [it for it in self.with_copies if it.judged is None]

    @property
    def asked(self) -> list[Correction]:
        """Every answer that a language model has given, even if it was withdrawn or unusable."""
        return [it for it in self.entries if isinstance(it, Correction) and it.question]

    def llm_answer_on(self, message: Message) -> Correction | None:
        text = text_of_mark(digest(wording(message)))
        return next(iter(latest(it for it in self.llm_answers if it.mark.startswith(text))), None)

    def agreement(self) -> tuple[int, int]:
        """How many of the language models' answers a person agrees with, and has judged too."""
        ours, verdicts = {text_of_mark(it.mark): it for it in self.corrections}, []
        for theirs in self.llm_answers:
            if own := ours.get(text_of_mark(theirs.mark)):
                shared = {it for it in theirs.judged or () if it in (own.judged or [it])}
                verdicts += [shared.isdisjoint({*own.topics} ^ {*theirs.topics})] * bool(shared)
        return sum(verdicts), len(verdicts)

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
            if it.origin == _MOVE_ORIGIN and it.mark not in learned:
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
            if isinstance(entry, Withdrawal) and entry.of_llm:
                self._of_llm = ()
            elif isinstance(entry, Withdrawal):
                self._by_id.pop(entry.id, None)
            elif isinstance(entry, Correction) and entry.question:
                self._of_llm += ((number, _marked(entry)),)
            elif isinstance(entry, Correction):
                namesakes = self._by_id.get(entry.message.id, ())
                self._by_id[entry.message.id] = (
                    *namesakes[:-_MOST_COMPARED],
                    *(it for it in namesakes[-_MOST_COMPARED:] if not _yields(it[1], entry)),
                    (number, _marked(entry)),
                )
        self.entries += entries
        changes = {n: it for n, it in enumerate(self.entries) if isinstance(it, TopicChange)}
        self.changes, changed_at = TopicChanges(changes.values()), list(changes)

        def renamed(numbered: Iterable[_Numbered]) -> list[Correction]:
            pairs = ((it, _renamed(it, self.changes, bisect(changed_at, n))) for n, it in numbered)
            # An answer on a retired topic must not take back what was said of the others.
            return [now for was, now in pairs if now.judged or was.judged is None]

        # All are oldest first, with the topics' current names.
        people = renamed(sorted(chain.from_iterable(self._by_id.values())))
        self.corrections = latest(people)  # to learn from
        self.with_copies = latest(people, by_id=True)  # to show: each copy keeps its own
        self.llm_answers = renamed(self._of_llm)


def latest(answers: Iterable[Correction], *, by_id: bool = False) -> list[Correction]:
    """One for each text, with the last word on each topic. Those that say nothing are left out."""
    found: dict[tuple[str, str], Correction] = {}
    for it in answers:
        key = text_of_mark(it.mark), it.message.id if by_id else ""
        if (earlier := found.pop(key, None)) and it.judged and not it.replaces(earlier):
            both = tuple(dict.fromkeys((*(earlier.judged or ()), *it.judged)))
            it = replace(
                it,
                topics=it.applied_to(earlier.topics),
                judged=None if earlier.judged is None else both,
                mark=key[0] + digest((earlier.mark, it.mark))[:_TOPICS_DIGITS],
            )
        found[key] = it
    return [it for it in found.values() if it.judged != ()]


def _yields(earlier: Correction, to: Correction) -> bool:
    return to.replaces(earlier) and is_alike(earlier.message, to.message)


def _renamed(answer: Correction, changes: TopicChanges, after: int) -> Correction:
    """With the current names. If all its topics are retired, it no longer judges any."""
    topics, judged = changes.applied(answer.topics, after), answer.judged
    if judged or topics is None:
        judged = changes.applied(judged or (), after) or ()
    is_same = (topics, judged) == (answer.topics, answer.judged)
    return answer if is_same else replace(answer, topics=topics or (), judged=judged)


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
    said = (correction.topics, correction.judged) if correction.judged else correction.topics
    text, topics = digest(wording(correction.message)), digest(said)
    return replace(correction, mark=text[:_TEXT_DIGITS] + topics[:_TOPICS_DIGITS])


def _bursts(moves: list[Correction]) -> Iterator[list[Correction]]:
    burst: list[Correction] = []
    for move in sorted(moves, key=lambda it: it.seconds):
        if burst and move.seconds - burst[-1].seconds > _LONGEST_GAP_SECONDS:
            yield burst
            burst = []
        burst.append(move)
    yield burst
