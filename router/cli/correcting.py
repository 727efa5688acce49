"""What `router correct` does to the corrections file, and says about it."""

import heapq
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from router.config.mistakes import suggestion
from router.config.settings import Settings
from router.connectors.base import grouped
from router.connectors.directory import connector as directory
from router.corrections.backlog import Backlog
from router.corrections.correction import (
    BadCorrection,
    Correction,
    Withdrawal,
    checked,
    is_alike,
    wording,
)
from router.corrections.file import CorrectionsFile
from router.corrections.topic_changes import LATEST
from router.decision import Decision
from router.errors import RouterError
from router.message import Message
from router.terminal import counted, printable, say
from router.training.learn.by_id import bare
from router.unicode import clean

if TYPE_CHECKING:
    from router.pipeline.decider import Decider

KEYS = """\
Type the right topics, with commas between them. Each answer is stored at once.
  =  right as it is    -  no topic    ?  list the topics    Enter  skip    Ctrl-D  stop"""
_MOST_ASKED = 1000
_BATCH = 256
_SHOWN_CHARACTERS, _TITLE_CHARACTERS = 400, 80


class Doubt(NamedTuple):
    message: Message
    decision: Decision

    @property
    def probability(self) -> float:
        return min((it.probability for it in self.decision.topics), default=0.0)


def least_sure(
    raws: Iterable[bytes | str], decider: "Decider", store: CorrectionsFile
) -> list[Doubt]:
    """Unrouted ones first. Copies, and what is corrected already, are left out."""
    corrected = [it.message for it in store.read().corrections]
    seen = {hash(wording(it)) for it in corrected}
    by_id = grouped(corrected, lambda it: [it.id])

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


def step_through(
    raws: Iterable[bytes | str], store: CorrectionsFile, model: Path, settings: Settings, by: str
) -> None:
    """Asks about the least sure messages, one at a time."""
    # Numba is slow to load, and the other actions do without.
    from router.pipeline.decider import Decider

    decider = Decider.load(model, settings)
    if not (doubts := least_sure(raws, decider, store)):
        print("There is no readable message that has not been corrected.")
        return
    known = {*decider.topics, *(topic for it in store.read().corrections for topic in it.topics)}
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
    print(printable(f"Stored {counted(stored, 'correction')} in {store.path}."))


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


def add(
    raws: Sequence[bytes | str],
    topics: Sequence[str],
    judged: Sequence[str] | None,
    store: CorrectionsFile,
    model: Path | None,
    by: str,
) -> None:
    """All of the messages are stored, or none."""
    found = [checked(store.reader.read(raw), topics, "command", by, judged) for raw in raws]
    changes, named = store.read().changes, found[0].judged or found[0].topics
    for topic in named:
        if changes.current(topic, after=LATEST) is None:
            raise RouterError(f"{topic} is retired; `router topic restore` brings it back")
    store.append(found)
    print(printable(f"Stored {counted(len(found), 'correction')} in {store.path}."))
    if model and model.exists():
        _mention_new_topics(changes.applied(named, after=LATEST) or (), model, bool(judged))


def withdraw(ids: Sequence[str], store: CorrectionsFile, by: str) -> None:
    """Also withdraws earlier corrections of the same text, which would otherwise stand again."""
    messages = [it.message for it in _standing(store)]
    stored = {it.id for it in messages}
    wanted = {_stored_id(it, stored, store) for it in ids}
    gone = {wording(it) for it in messages if it.id in wanted}
    while wanted:
        store.append([Withdrawal(it, "command", by=by) for it in sorted(wanted)])
        wanted = {it.message.id for it in store.read().corrections if wording(it.message) in gone}
    print(f"Withdrew {counted(len(gone), 'correction')}.")


def withdraw_llm(store: CorrectionsFile, by: str) -> None:
    if count := len(store.read().llm_answers):
        store.append([Withdrawal("", "command", by=by, of_llm=True)])
    print(f"Withdrew {counted(count, 'model-labelled answer')}.")


def waiting(store: CorrectionsFile, model: Path | None) -> list[Correction]:
    """The mass moves that await confirmation. The model's history shows which are learned."""
    return Backlog.of(model, store.read()).waiting if model else store.read().waiting()


def confirm_bursts(store: CorrectionsFile, model: Path | None, by: str = "") -> int:
    """Returns how many moves were waiting."""
    if moves := waiting(store, model):
        store.append([replace(it, origin="confirmed", by=by) for it in moves])
    return len(moves)


def show(store: CorrectionsFile, model: Path | None) -> None:
    corrections = [*_standing(store), *store.read().llm_answers]
    held = {it.mark for it in waiting(store, model)}
    for it in corrections:
        title = (it.message.title or it.message.body)[:_TITLE_CHARACTERS]
        names = it.topics
        if it.judged and not it.question:
            names = tuple(("+" if own in it.topics else "-") + own for own in it.judged)
        topics = ",".join(names) or "-"
        note = "waiting" if it.mark in held else it.by
        origin = "model-labelled" if it.question else it.origin
        origin = f"{origin} ({note})".lstrip() if note else origin
        print("\t".join(map(printable, (it.message.id, topics, origin, it.at, title))))


def filed(settings: Settings) -> list[str]:
    if (root := settings.seen_as(directory.Settings).output.directory) is None:
        raise RouterError("give the messages as INPUT, or a --config with output.directory")
    return sorted(str(folder) for folder in root.iterdir() if folder.is_dir())


def _standing(store: CorrectionsFile) -> list[Correction]:
    standing = store.read()
    say(*(f"warning: {fault}" for fault in standing.faults))
    return standing.corrections


def _stored_id(given: str, ids: Container[str], store: CorrectionsFile) -> str:
    for spelling in given, bare(given):
        if spelling in ids:
            return spelling
    raise RouterError(f"{store.path} has no correction of {given}; --list shows the ids")


def _mention_new_topics(topics: Sequence[str], model: Path, is_denied: bool) -> None:
    from router.model.store import load  # NumPy

    known = load(model).topics
    for topic in topics:
        if topic.casefold() not in map(str.casefold, known):
            what = "is no topic of the model" if is_denied else "will be a new topic"
            say(f"note: {topic} {what}{suggestion(topic, known)}")
