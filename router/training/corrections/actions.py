"""What `router correct` does to the corrections file, and says about it."""

import sys
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from router.config.mistakes import suggestion
from router.config.settings import Settings
from router.connectors.directory import settings as directory
from router.errors import RouterError
from router.storage.corrections.correction import (
    Correction,
    Withdrawal,
    checked,
    topic_changes,
    wording,
)
from router.terminal import printable
from router.training.corrections.bursts import set_bursts_apart
from router.training.corrections.by_id import bare
from router.training.corrections.store import Store

_TITLE_CHARACTERS = 80


def add(
    raws: Sequence[bytes | str], topics: Sequence[str], store: Store, model: Path | None, by: str
) -> None:
    """All of the messages are stored, or none."""
    found = [checked(store.reader.read(raw), topics, "command", by) for raw in raws]
    changes = topic_changes(store.entries()[0])
    for topic in found[0].topics:
        if changes.current(topic, after=sys.maxsize) is None:
            raise RouterError(f"{topic} is retired; `router topic restore` brings it back")
    store.append(found)
    _report(len(found), store)
    if model and model.exists():
        _mention_new_topics(changes.applied(found[0].topics, after=sys.maxsize) or (), model)


def withdraw(ids: Sequence[str], store: Store, by: str) -> None:
    """An earlier correction of a copy goes too, or it would stand again."""
    messages = [it.message for it in _standing(store)]
    stored = {it.id for it in messages}
    wanted = {_stored_id(it, stored, store) for it in ids}
    gone = {wording(it) for it in messages if it.id in wanted}
    while wanted:
        store.append([Withdrawal(it, "command", by=by) for it in sorted(wanted)])
        wanted = {it.message.id for it in store.read().corrections if wording(it.message) in gone}
    print(f"Withdrew {counted(len(gone))}.")


def confirm_bursts(store: Store, by: str = "") -> int:
    """Returns how many moves were waiting."""
    _, waiting = set_bursts_apart(store.read().corrections)
    if waiting:
        store.append([replace(it, origin="confirmed", by=by) for it in waiting])
    return len(waiting)


def waiting_ids(store: Store) -> list[str]:
    return [it.message.id for it in set_bursts_apart(store.read().corrections)[1]]


def show(store: Store) -> None:
    corrections = _standing(store)
    waiting = set(map(id, set_bursts_apart(corrections)[1]))
    for it in corrections:
        title = (it.message.title or it.message.body)[:_TITLE_CHARACTERS]
        topics = ",".join(it.topics) or "-"
        note = "waiting" if id(it) in waiting else it.by
        origin = f"{it.origin} ({note})".lstrip() if note else it.origin
        print("\t".join(map(printable, (it.message.id, topics, origin, it.at, title))))


def step_through(
    raws: Iterable[bytes | str], store: Store, model: Path, settings: Settings, by: str
) -> None:
    # Numba is slow to load, and the other actions do without.
    from router.pipeline.decider import Decider
    from router.training.corrections.review import least_sure, review

    decider = Decider.load(model, settings)
    if doubts := least_sure(raws, decider, store):
        _report(review(doubts, decider.topics, store, by), store)
    else:
        print("There is no readable message that has not been corrected.")


def counted(corrections: int) -> str:
    return f"{corrections:,} correction{'s' * (corrections != 1)}"


def filed(settings: Settings) -> list[str]:
    if (root := settings.seen_as(directory.Settings).output.directory) is None:
        raise RouterError("give the messages as INPUT, or a --config with output.directory")
    return sorted(str(folder) for folder in root.iterdir() if folder.is_dir())


def _standing(store: Store) -> list[Correction]:
    corrections, faults = store.read()
    for fault in faults:
        print(f"warning: {printable(fault)}", file=sys.stderr)
    return corrections


def _stored_id(given: str, ids: Container[str], store: Store) -> str:
    for spelling in given, bare(given):
        if spelling in ids:
            return spelling
    raise RouterError(f"{store.path} has no correction of {given}; --list shows the ids")


def _report(count: int, store: Store) -> None:
    print(printable(f"Stored {counted(count)} in {store.path}."))


def _mention_new_topics(topics: Sequence[str], model: Path) -> None:
    from router.model.store import load  # NumPy

    known = load(model).topics
    for topic in topics:
        if topic.casefold() not in map(str.casefold, known):
            note = f"note: {topic} will be a new topic{suggestion(topic, known)}"
            print(printable(note), file=sys.stderr)
