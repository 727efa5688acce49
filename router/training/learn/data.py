"""What every update starts from: the model's sources read again, and the copy kept with it.

A source can be down, moved, or emptied by retention. The copy makes up for what it lacks.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import lz4.frame
import msgspec
from msgspec import structs

from router.config.settings import Settings
from router.connectors.imap.connector import Address, accounts
from router.corrections.backlog import Backlog
from router.corrections.topic_changes import LATEST, TopicChange, TopicChanges
from router.errors import RouterError, TransientError
from router.message import Message
from router.model import store
from router.model.contents import Sources, StoredModel
from router.training.datasets.example import Example
from router.training.datasets.remote import is_mailbox, is_remote
from router.training.start.sources import hints_for, load_sources, recorded, sampled_pool
from router.training.start.topics_file import read_topics
from router.training.train.extra_inputs import Hints

FORMAT_VERSION = 1
MOST_KEPT_CHARACTERS = 200_000_000
_LARGEST_GROWN_POOL = 10_000


class _Kept(msgspec.Struct):
    version: int = FORMAT_VERSION
    examples: Sequence[Example] = ()
    pool: Sequence[Message] = ()
    descriptions: Mapping[str, str] = {}


@dataclass(frozen=True, slots=True)
class TrainingData:
    examples: Sequence[Example]
    hints: Hints = field(default_factory=Hints)
    sources: Sources | None = None  # for the new model to record
    notes: Sequence[str] = ()  # what could not be read again

    def changed_by(self, changes: TopicChanges) -> "TrainingData":
        examples = [
            replace(example, topics=topics or ())
            for example in self.examples
            if (topics := changes.applied(example.topics)) is not None or self.hints.independent
        ]
        hints = replace(self.hints, descriptions=changes.descriptions(self.hints.descriptions))
        return replace(self, examples=examples, hints=hints)

    def packed(self) -> bytes:
        """The copy to keep. Data over MOST_KEPT_CHARACTERS is sampled evenly."""
        messages = [*(it.message for it in self.examples), *self.hints.pool]
        step = 1 + sum(len(it.title) + len(it.body) for it in messages) // MOST_KEPT_CHARACTERS
        examples, pool = self.examples[::step], self.hints.pool[::step]
        kept = _Kept(FORMAT_VERSION, examples, pool, dict(self.hints.descriptions))
        return bytes(lz4.frame.compress(msgspec.msgpack.encode(kept), content_checksum=True))


def recorded_data(
    backlog: Backlog, settings: Settings, given: Sources | None = None
) -> TrainingData:
    """What the live version was made from. `given` takes the place of its labelled messages."""
    path = backlog.history.model
    model = store.load(path) if path.exists() or not given else None
    kept, notes = _kept(backlog.history.folder / backlog.live.data), list[str]()
    if not (given or kept or (model and model.sources)):
        raise RouterError(
            f"{path} does not record what it was trained on;"
            " give the training data as DATA, as for `router train`"
        )
    sources = _relocated(model.sources, backlog) if model and model.sources else Sources()
    if given:
        others = {key: getattr(sources, key) for key in ("unlabelled", "topics_file", "encoder")}
        sources = structs.replace(given, **others)

    def read(part: Sources, *, is_needed: bool) -> tuple[list[Example], Hints]:
        try:
            if part is not labelled or not given:
                _refuse_other_mailboxes(part, path, settings)
            return load_sources(part, settings)
        except (RouterError, TransientError, OSError) as error:
            if is_needed:
                raise RouterError(str(error)) from None
            notes.append(f"learned from the copy that is kept with the model, since {error}")
            return [], Hints()

    labelled = structs.replace(sources, unlabelled=(), topics_file=None)
    examples, _ = read(labelled, is_needed=bool(given) or not kept)
    if model and examples and _mailboxes(labelled):
        names = _back_to_model_names(model, backlog.standing.changes, settings)
        examples = [*TrainingData(examples).changed_by(names).examples]
    unlabelled = structs.replace(sources, data=(), none=(), topics_file=None)
    pool = read(unlabelled, is_needed=not (kept or given))[1].pool
    if not sources.unlabelled:
        pool = [it.message for it in sampled_pool(sources, examples, settings)]
    if kept:
        pool = _grown_pool(kept.pool, pool)
        if not given:
            examples = _with_what_is_gone(examples, kept.examples, sources, backlog, notes)
    if sources.topics_file and Path(sources.topics_file).exists():
        descriptions: Mapping[str, str] = read_topics(Path(sources.topics_file))
    else:
        descriptions = kept.descriptions if kept else model.manifest.descriptions if model else {}
    hints = hints_for(examples, descriptions, [Example(it, ()) for it in pool], sources.encoder)
    return TrainingData(examples, hints, recorded(sources) if given else sources, notes)


def kept_messages(path: Path) -> Sequence[Message]:
    """The pool of what `TrainingData.packed` wrote."""
    return kept.pool if (kept := _kept(path)) else ()


def _kept(path: Path) -> _Kept | None:
    if not path.is_file():
        return None
    try:
        kept = msgspec.msgpack.decode(lz4.frame.decompress(path.read_bytes()), type=_Kept)
    except (RuntimeError, msgspec.DecodeError) as error:
        raise RouterError(f"{path} is damaged, and can be deleted: {error}") from None
    if kept.version > FORMAT_VERSION:
        raise RouterError(f"{path} is from a newer skim-router; upgrade to use it")
    return kept


def _with_what_is_gone(
    fresh: list[Example],
    kept: Sequence[Example],
    sources: Sources,
    backlog: Backlog,
    notes: list[str],
) -> list[Example]:
    """Adds the kept examples that a server no longer has. Of files, only a lost topic returns."""
    texts = {(it.message.title, it.message.body) for it in fresh}
    gone = [it for it in kept if (it.message.title, it.message.body) not in texts]
    lost = {it for each in gone for it in each.topics}
    lost -= {it for each in fresh for it in each.topics}
    changes = backlog.standing.changes
    if fresh and (named := sorted(it for it in lost if changes.current(it) == it)):
        notes.append(
            f"the data no longer has {', '.join(named)}, so the kept examples were used;"
            " `router topic retire` drops a topic"
        )
    if fresh and not any(map(is_remote, (*sources.data, *sources.none))):
        gone = [it for it in gone if lost.intersection(it.topics)]
    return gone + fresh


def _grown_pool(kept: Sequence[Message], fresh: Sequence[Message]) -> list[Message]:
    """The oldest make way for the new."""
    texts = {(it.title, it.body) for it in kept}
    new = [it for it in fresh if (it.title, it.body) not in texts]
    return [*kept, *new][-max(len(kept), len(fresh), _LARGEST_GROWN_POOL) :]


def _relocated(sources: Sources, backlog: Backlog) -> Sources:
    """Files that were moved or copied along with the model are read in their new place."""
    old, new = backlog.live.home, backlog.history.model.absolute().parent

    def moved(name: str) -> str:
        if not (old and Path(name).is_absolute()):
            return name
        there = new / os.path.relpath(name, old)
        return os.path.normpath(there) if there.exists() else name

    return structs.replace(
        sources,
        **{key: tuple(map(moved, getattr(sources, key))) for key in ("data", "none", "unlabelled")},
        topics_file=sources.topics_file and moved(sources.topics_file),
        encoder=sources.encoder and moved(sources.encoder),
    )


def _back_to_model_names(
    model: StoredModel, changes: TopicChanges, settings: Settings
) -> TopicChanges:
    """A topic keeps its name when its folder is renamed, since rules and corrections use it."""
    from router.connectors.imap.filed_mail import renamed_topics

    try:
        renamed = list(renamed_topics(settings))
    except TransientError as error:
        raise RouterError(str(error)) from None
    # A rename that was rolled back leaves its folder behind.
    new_names = [it.value for it in changes.all if it.action == "rename"]
    renamed += [(changes.current(it, LATEST) or "", it) for it in new_names]
    return TopicChanges(
        TopicChange("rename", new, old)
        for old, new in renamed
        if old in model.topics and new not in model.topics
    )


def _refuse_other_mailboxes(sources: Sources, path: Path, settings: Settings) -> None:
    """A model file may come from anywhere, so it must not choose where a password is sent."""
    if strangers := _mailboxes(sources) - {it.location.account for it in accounts(settings)}:
        raise RouterError(
            f"{path} was trained on the mailbox {min(strangers)};"
            " give a --config that names it, or its address as DATA"
        )


def _mailboxes(sources: Sources) -> set[str]:
    names = (*sources.data, *sources.none, *sources.unlabelled)
    try:
        return {Address.parse(it).account for it in filter(is_mailbox, names)}
    except ValueError as error:
        raise RouterError(f"an IMAP address {error}") from None
