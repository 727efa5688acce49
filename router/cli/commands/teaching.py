"""The commands that teach a model, and switch between its versions."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from router.cli import options
from router.cli.options import argument, flag, model_at, optional, store_at, versions_at
from router.daemon.signals import stop_quietly
from router.errors import RouterError
from router.terminal import counted, printable

if TYPE_CHECKING:
    from router.corrections.topic_changes import TopicChange
    from router.training.learn.versions import Versions

_INPUTS = argument("[INPUT]...", "Messages as for classify, or with --config their ids.")
_TRAINING_DATA = argument("[DATA]...", "The training data. Default: what the model was trained on.")


def correct(
    inputs: Annotated[list[str] | None, _INPUTS] = None,
    topic: list[str] | None = optional(
        "NAME", "A right topic of every INPUT, new or not. Repeatable."
    ),
    no_topic: bool = flag("--no-topic", "Every INPUT belongs to no topic."),
    yes: list[str] | None = optional(
        "NAME", "It fits this topic, whatever the others. Repeatable."
    ),
    no: list[str] | None = optional("NAME", "It does not, whatever the others. Repeatable."),
    withdraw: list[str] | None = optional("ID", "Take this message's correction back. Repeatable."),
    withdraw_llm: bool = flag("--withdraw-llm", "Take back every model-labelled answer."),
    listing: bool = flag("--list", "Print the corrections that stand."),
    confirm: bool = flag("--confirm", "Take a mass of moves that waits as corrections."),
    discard: bool = flag("--discard", "Withdraw a mass of moves that waits."),
    by: options.Author = "",
    corrections: options.CorrectionsOption = None,
    model: options.ConfiguredModel = None,
    config: options.ConfigFile = None,
) -> None:
    """Store messages with their right topics. Given no topic, ask about the least sure ones."""
    from router.cli import correcting
    from router.cli.inputs import input_messages
    from router.connectors.configuration import load

    answers = {"--topic": topic, "--no-topic": no_topic, "--yes" if yes else "--no": yes or no}
    others = {"--withdraw": withdraw, "--withdraw-llm": withdraw_llm, "--list": listing}
    others |= {"--confirm": confirm, "--discard": discard}
    if len(given := [name for name, value in (answers | others).items() if value]) > 1:
        raise RouterError(f"give only one of {' and '.join(given)}")
    if inputs and any(others.values()):
        raise RouterError("--withdraw, --list, --confirm and --discard take no INPUT")
    if not inputs and any(answers.values()):
        raise RouterError("give the message to correct as INPUT, or - for standard input")
    if both := {*(yes or ())} & {*(no or ())}:
        raise RouterError(f"{min(both)} cannot have both --yes and --no")
    settings = load(config)
    store, model = store_at(corrections, settings), model or settings.model

    if listing:
        correcting.show(store, model)
    elif withdraw:
        correcting.withdraw(withdraw, store, by)
    elif withdraw_llm:
        correcting.withdraw_llm(store, by)
    elif confirm:
        print(f"Confirmed {counted(correcting.confirm_bursts(store, model, by), 'correction')}.")
    elif discard:
        correcting.withdraw([it.message.id for it in correcting.waiting(store, model)], store, by)
    elif inputs and given:
        if not (found := list(input_messages(inputs, settings, by_id=True))):
            raise RouterError(f"{', '.join(inputs)}: holds no message")
        judged = (no or []) if yes or no else None
        correcting.add(found, topic or yes or (), judged, store, model, by)
    elif "-" in (inputs or ()):
        raise RouterError("standard input is needed for the answers; save the messages to a file")
    else:
        path = model_at(model, settings)
        raws = input_messages(inputs or correcting.filed(settings), settings, by_id=True)
        correcting.step_through(raws, store, path, settings, by)


_IF_REFUSED = "the corrections stay stored. Withdraw the wrong ones, or take the model with --force"


def learn(
    data: Annotated[list[str] | None, _TRAINING_DATA] = None,
    corrections: options.CorrectionsOption = None,
    model: options.ConfiguredModel = None,
    config: Path | None = optional("FILE", "The daemon's YAML. Keep learning as corrections come."),
    once: bool = flag("--once", "With --config: learn what is there, then exit."),
    topics: Path | None = optional("FILE", "YAML with descriptions of topics to add or reword."),
    force: options.Force = False,
    approve: bool = flag("--approve", "Put the model that waits for approval in use."),
    reject: bool = flag("--reject", "Delete the model that waits for approval."),
    rollback: bool = flag("--rollback", "Swap the model with the one that it replaced."),
    none: options.NoTopic = None,
    text_column: options.TextColumns = None,
    topic_column: options.TopicColumn = None,
    split: options.SplitChoice = "train",
) -> None:
    """Update a model from its training data and the corrections."""
    from router.cli.show.learning import show_outcome, show_switch
    from router.connectors.configuration import Settings, sound_file

    if approve + reject + rollback > 1:
        raise RouterError("give only one of --approve, --reject and --rollback")
    file = sound_file(config) if config else None
    settings = file.settings if file else Settings()
    versions = versions_at(model, corrections, settings)
    path = versions.path
    if reject:
        taken_back = [f"Taken back: {it}" for it in versions.reject()]
        done = f"Rejected the candidate. {path} is unchanged, and the corrections stay stored."
        print(*map(printable, (done, *taken_back)), sep="\n")
        return
    if approve:
        show_switch(versions.approve(), f"Approved the candidate. {path} is now model")
        return
    if rollback:
        show_switch(versions.roll_back(), f"Rolled {path} back to model")
        return
    keeps_running = config is not None and not once
    if force and keeps_running:
        raise RouterError("--force is for one update: with --config, add --once")
    if not data and (none or text_column or topic_column):
        raise RouterError("--none and the column options need DATA")
    store = versions.require_corrections() if settings.llm else store_at(corrections, settings)
    if not (config or topics or store.path.exists()):
        raise RouterError(f"the corrections {store.path} do not exist; `router correct` adds one")

    if keeps_running:
        stop_quietly()
    from router.cli.correcting import confirm_bursts
    from router.daemon.logs import configure_logs
    from router.model.contents import Sources
    from router.training.learn import service
    from router.training.learn.data import recorded_data
    from router.training.learn.updater import Updater

    given = None
    if data:
        sources = Sources(
            data=tuple(data),
            none=tuple(none or ()),
            text_columns=tuple(text_column or ()),
            topic_column=topic_column,
            split=split,
        )
        given = recorded_data(versions.backlog(), settings, sources)
    updater = Updater(versions, given)
    described = _descriptions(topics, versions) if topics else []
    if file:
        configure_logs(file.variables.conceal)
    if file and keeps_running:
        service.keep_learning(updater, file, first=described)
    service.drain_feedback(store, settings)
    if force:
        confirm_bursts(store, path)
    show_outcome(updater.learn(described, force=force), path, _IF_REFUSED)


def _descriptions(topics_file: Path, versions: "Versions") -> list["TopicChange"]:
    from router.corrections.topic_changes import TopicChange
    from router.model.store import load
    from router.training.start.topics_file import read_topics

    model, earlier = load(versions.path), versions.backlog().standing.changes
    return [
        TopicChange("describe", topic, text)
        for topic, text in read_topics(topics_file).items()
        # The file may be the one that it was trained with, which has the old names.
        if earlier.current(topic) == topic and text != model.manifest.descriptions.get(topic)
    ]


_USAGE = {
    "rename": "rename TOPIC NEW_NAME",
    "merge": "merge TOPIC INTO_TOPIC",
    "retire": "retire TOPIC",
    "describe": "describe TOPIC DESCRIPTION",
    "restore": "restore TOPIC",
}
TopicAction = Literal["rename", "merge", "retire", "describe", "restore"]


def topic(
    action: Annotated[TopicAction, argument("ACTION", "; ".join(_USAGE.values()))],
    topic: Annotated[str, typer.Argument(metavar="TOPIC")],
    value: Annotated[str | None, argument("[VALUE]", "The other name, or the description.")] = None,
    config: options.ConfigFile = None,
    model: options.ConfiguredModel = None,
    corrections: options.CorrectionsOption = None,
    data: list[str] | None = options.more_data("Training data, if the model records none."),
    force: options.Force = False,
    by: options.Author = "",
) -> None:
    """Rename, merge, retire or describe a topic, in the model and the corrections together."""
    if (value is None) != (action in ("retire", "restore")):
        raise RouterError(f"write it as: router topic {_USAGE[action]}")

    from router.cli.show.learning import show_outcome
    from router.connectors.configuration import load
    from router.corrections.topic_changes import TopicChange
    from router.model.contents import Sources
    from router.training.learn.data import recorded_data
    from router.training.learn.updater import Updater

    settings = load(config)
    store_at(corrections, settings)  # where the change is kept
    versions = versions_at(model, corrections, settings, by)
    given = recorded_data(versions.backlog(), settings, Sources(tuple(data))) if data else None
    change = TopicChange(action, topic, value or "", by)
    outcome = Updater(versions, given).learn([change], force=force)
    if_refused = f"{topic} stays as it is. To change it anyway, add --force"
    show_outcome(outcome, versions.path, if_refused)


def models(
    action: Annotated[Literal["list", "use"], argument("ACTION", "list; use ID")],
    model_id: Annotated[str | None, typer.Argument(metavar="[ID]")] = None,
    config: options.ConfigFile = None,
    model: options.ConfiguredModel = None,
    corrections: options.CorrectionsOption = None,
    as_json: options.AsJson = False,
    by: options.Author = "",
) -> None:
    """List the versions of a model, or put one of them in use."""
    if (model_id is None) != (action == "list"):
        raise RouterError("write it as: router models list, or router models use ID")

    from router.cli.show.learning import show_switch
    from router.connectors.configuration import load
    from router.corrections.topic_changes import TopicChange

    versions = versions_at(model, corrections, load(config), by)
    if model_id is not None:
        show_switch(versions.use(model_id), f"{versions.path} is now model")
        return
    history = versions.backlog().history
    if not (newest_first := list(history.versions.values())[::-1]):
        raise RouterError(f"there is no model {versions.path}; `router train` makes one")
    if as_json:
        rows = [
            {"id": it.id, "made_at": it.made_at, "state": history.state(it.id)}
            for it in newest_first
        ]
        print(json.dumps(rows))
        return
    for it in newest_first:
        changes = (str(TopicChange(*change))[:60] for change in it.changes or ())
        labelled = [f"model-labelled: {it.llm_answers:,}"] * bool(it.llm_answers)
        holds = ", ".join([f"answers: {len(it.answers):,}", *labelled, *changes])
        line = f"{it.id}  {it.made_at}  {history.state(it.id):<9}  {it.made_by:<5}  {holds}"
        print(printable(line))
