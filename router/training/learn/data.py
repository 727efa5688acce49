"""What every update starts from."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from router.config.settings import Settings
from router.connectors.imap.settings import Address, accounts
from router.corrections.topic_changes import TopicChange, TopicChanges
from router.errors import RouterError, TransientError
from router.model import store
from router.model.contents import Sources, StoredModel
from router.training.datasets.example import Example
from router.training.start.sources import load_sources, recorded
from router.training.train.extra_inputs import Hints


@dataclass(frozen=True, slots=True)
class TrainingData:
    examples: Sequence[Example]
    hints: Hints = field(default_factory=Hints)
    sources: Sources | None = None  # for the new model to record; None keeps the old one's

    def changed_by(self, changes: TopicChanges) -> "TrainingData":
        examples = [
            replace(example, topics=topics)
            for example in self.examples
            if (topics := changes.applied(example.topics)) is not None
        ]
        hints = replace(self.hints, descriptions=changes.descriptions(self.hints.descriptions))
        return TrainingData(examples, hints, self.sources)


def recorded_data(path: Path, settings: Settings) -> TrainingData:
    """What the model at `path` says that it was trained on, read again."""
    model = store.load(path)
    if model.sources is None:
        raise RouterError(
            f"{path} does not record what it was trained on;"
            " give the training data as DATA, as for `router train`"
        )
    # A model file may come from anywhere, so it must not choose where a password is sent.
    if strangers := _mailboxes(model.sources) - {it.location.account for it in accounts(settings)}:
        raise RouterError(
            f"{path} was trained on the mailbox {min(strangers)};"
            " give a --config that names it, or its address as DATA"
        )
    return _loaded(model.sources, model, settings)


def given_data(sources: Sources, path: Path, settings: Settings) -> TrainingData:
    """These labelled messages, with the descriptions and unlabelled messages of the model."""
    model = store.load(path) if path.exists() else None
    if model and (old := model.sources):
        trusted = _mailboxes(sources) | {it.location.account for it in accounts(settings)}
        pool = tuple(it for it in old.unlabelled if _mailboxes(Sources((it,))) <= trusted)
        sources = msgspec.structs.replace(
            sources, unlabelled=pool, topics_file=old.topics_file, encoder=old.encoder
        )
    return replace(_loaded(sources, model, settings), sources=recorded(sources))


def _loaded(sources: Sources, model: StoredModel | None, settings: Settings) -> TrainingData:
    descriptions = None
    if model and sources.topics_file and not Path(sources.topics_file).exists():
        sources = msgspec.structs.replace(sources, topics_file=None)
        descriptions = model.manifest.descriptions
    data = TrainingData(*load_sources(sources, settings, descriptions))
    if model and _mailboxes(sources):
        return data.changed_by(_back_to_model_names(model, settings))
    return data


def _back_to_model_names(model: StoredModel, settings: Settings) -> TopicChanges:
    """A topic keeps its name when its folder is renamed, since rules and corrections use it."""
    from router.connectors.imap.filed_mail import renamed_topics

    try:
        renamed = renamed_topics(settings)
    except TransientError as error:
        raise RouterError(str(error)) from None
    return TopicChanges(
        TopicChange("rename", new, old)
        for old, new in renamed
        if old in model.topics and new not in model.topics
    )


def _mailboxes(sources: Sources) -> set[str]:
    names = (*sources.data, *sources.none, *sources.unlabelled)
    addresses = (it for it in names if it.lower().startswith(("imap://", "imaps://")))
    try:
        return {Address.parse(it).account for it in addresses}
    except ValueError as error:
        raise RouterError(f"an IMAP address {error}") from None
