"""What `router correct` does to the corrections file, and says about it."""

import sys
from collections.abc import Container, Iterator, Sequence
from pathlib import Path

from router.config.mistakes import suggestion
from router.config.settings import Settings
from router.connectors.directory import settings as directory
from router.errors import RouterError
from router.pipeline.read.containers.inputs import raw_messages
from router.pipeline.read.split import split
from router.storage.corrections.correction import Correction, Withdrawal, checked, wording
from router.terminal import printable
from router.training.corrections.store import Store

_TITLE_CHARACTERS = 80


def add(inputs: Sequence[str], topics: Sequence[str], store: Store, model: Path | None) -> None:
    """All of the messages are stored, or none."""
    found = [checked(store.reader.read(raw), topics, "command") for raw in _messages(inputs)]
    if not found:
        raise RouterError(f"{', '.join(inputs)}: holds no message")
    store.append(found)
    _report(len(found), store)
    if model and model.exists():
        _mention_new_topics(found[0].topics, model)


def withdraw(ids: Sequence[str], store: Store) -> None:
    """An earlier correction of a copy goes too, or it would stand again."""
    messages = [it.message for it in _standing(store)]
    stored = {it.id for it in messages}
    wanted = {_stored_id(it, stored, store) for it in ids}
    gone = {wording(it) for it in messages if it.id in wanted}
    while wanted:
        store.append([Withdrawal(message_id, "command") for message_id in sorted(wanted)])
        wanted = {it.message.id for it in store.read().corrections if wording(it.message) in gone}
    print(f"Withdrew {counted(len(gone))}.")


def show(store: Store) -> None:
    for it in _standing(store):
        title = (it.message.title or it.message.body)[:_TITLE_CHARACTERS]
        topics = ",".join(it.topics) or "-"
        print("\t".join(map(printable, (it.message.id, topics, it.origin, it.at, title))))


def step_through(inputs: Sequence[str], store: Store, model: Path, settings: Settings) -> None:
    from router.pipeline.decider import (
        Decider,  # Numba is slow to load, and the other actions do without
    )
    from router.training.corrections.review import least_sure, review

    if "-" in inputs:
        raise RouterError("standard input is needed for the answers; save the messages to a file")
    decider = Decider.load(model, settings)
    if doubts := least_sure(_messages(inputs or _filed(settings)), decider, store):
        _report(review(doubts, decider.topics, store), store)
    else:
        print("There is no readable message that has not been corrected.")


def counted(corrections: int) -> str:
    return f"{corrections:,} correction{'s' * (corrections != 1)}"


def _messages(inputs: Sequence[str]) -> Iterator[bytes | str]:
    return (item for name in inputs for raw in raw_messages(name) for item in split(raw))


def _filed(settings: Settings) -> list[str]:
    if (root := settings.seen_as(directory.Settings).output.directory) is None:
        raise RouterError("give the messages as INPUT, or a --config with output.directory")
    return sorted(str(folder) for folder in root.iterdir() if folder.is_dir())


def _standing(store: Store) -> list[Correction]:
    corrections, faults = store.read()
    for fault in faults:
        print(f"warning: {printable(fault)}", file=sys.stderr)
    return corrections


def _stored_id(given: str, ids: Container[str], store: Store) -> str:
    for spelling in given, given.strip().removeprefix("<").removesuffix(">"):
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
