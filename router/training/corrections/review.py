"""Steps a person through the messages that the model is least sure of."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from router.config.mistakes import suggestion
from router.decision import Decision
from router.labels import clean
from router.message import Message
from router.pipeline.decider import Decider
from router.storage.corrections.correction import BadCorrection, checked, is_alike, wording
from router.terminal import printable
from router.training.corrections.store import Store

KEYS = """\
Type the right topics, with commas between them. Each answer is stored at once.
  =  right as it is    -  no topic    ?  list the topics    Enter  skip    Ctrl-D  stop"""
_MOST_ASKED = 1000
_BATCH = 256
_SHOWN_CHARACTERS = 400


class Doubt(NamedTuple):
    message: Message
    decision: Decision

    @property
    def probability(self) -> float:
        return min((it.probability for it in self.decision.topics), default=0.0)


def least_sure(raws: Iterable[bytes | str], decider: Decider, store: Store) -> list[Doubt]:
    """Unrouted ones first. Copies, and what is corrected already, are left out."""
    corrected = [it.message for it in store.read().corrections]
    seen = {hash(wording(it)) for it in corrected}
    by_id = defaultdict(list)
    for it in corrected:
        by_id[it.id].append(it)

    def is_corrected(message: Message) -> bool:
        return any(is_alike(message, other) for other in by_id.get(message.id, ()))

    def doubts() -> Iterator[Doubt]:
        rest = iter(raws)
        while batch := list(islice(rest, _BATCH)):
            decided = decider.decide(batch)
            for message, decision in zip(decided.messages, decided.decisions, strict=True):
                if isinstance(message, Message) and not is_corrected(message):
                    if (mark := hash(wording(message))) not in seen:
                        yield Doubt(message, decision)
                    seen.add(mark)

    return heapq.nsmallest(_MOST_ASKED, doubts(), key=lambda doubt: doubt.probability)


def review(doubts: list[Doubt], topics: Collection[str], store: Store, by: str = "") -> int:
    """Returns how many corrections were stored."""
    known = {*topics, *(topic for it in store.read().corrections for topic in it.topics)}
    stored = 0
    print(KEYS)
    for number, doubt in enumerate(doubts, 1):
        _show(doubt, f"{number}/{len(doubts)}")
        try:
            if (right := _ask(doubt, known)) is not None:
                store.append([checked(doubt.message, right, "command", by)])
                known.update(right)
                stored += 1
        except BadCorrection as error:
            print(printable(f"Not stored: {error}"))
        except (EOFError, KeyboardInterrupt):
            print()
            break
    return stored


def _show(doubt: Doubt, position: str) -> None:
    message = doubt.message
    given = ", ".join(f"{it.topic} ({it.probability:.0%})" for it in doubt.decision.topics)
    rows = {
        "From": f"{message.sender_name} {message.sender}",
        "Title": message.title,
        "Text": message.body,
        "Topics": given or "none",
    }
    print(f"\n[{position}] {printable(message.id)}")
    for name, text in rows.items():
        if text := " ".join(text[: 4 * _SHOWN_CHARACTERS].split()):
            more = "..." * (len(text) > _SHOWN_CHARACTERS)
            print(f"  {name + ':':<8}{printable(text[:_SHOWN_CHARACTERS])}{more}")


def _ask(doubt: Doubt, known: set[str]) -> list[str] | None:
    while answer := clean(input("> ")):
        if answer == "=":
            return [it.topic for it in doubt.decision.topics]
        if answer == "-":
            return []
        if answer == "?":
            print(printable(", ".join(sorted(known))))
            continue
        named = [answer] if answer in known else [*filter(None, map(clean, answer.split(",")))]
        if named and all(topic in known or _is_wanted(topic, known) for topic in named):
            return named
    return None


def _is_wanted(topic: str, known: set[str]) -> bool:
    print(printable(f"There is no topic {topic}{suggestion(topic, known) or '.'}"))
    return input("Make it a new topic? [y/N] ").strip().lower() in ("y", "yes")
