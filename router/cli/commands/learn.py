"""`router learn`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from router.cli.correction_options import ConfiguredModel, CorrectionsFile, model_at, store_at
from router.cli.data_options import NoTopic, Split, SplitChoice, TextColumns, TopicColumn
from router.errors import RouterError
from router.terminal import printable

if TYPE_CHECKING:
    from router.training.learn.learner import Outcome

_MOST_NAMED = 10


def command(
    data: Annotated[
        list[str] | None,
        typer.Argument(metavar="DATA...", help="The training data, as `router train` was given."),
    ] = None,
    corrections: CorrectionsFile = None,
    model: ConfiguredModel = None,
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The daemon's YAML. Keep learning as corrections come."),
    ] = None,
    once: Annotated[
        bool, typer.Option("--once", help="With --config: learn what is there, then exit.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Take the new model even if it is clearly worse.")
    ] = False,
    rollback: Annotated[
        bool, typer.Option("--rollback", help="Swap the model with the one that it replaced.")
    ] = False,
    none: NoTopic = None,
    text_column: TextColumns = None,
    topic_column: TopicColumn = None,
    split: SplitChoice = Split.TRAIN,
) -> None:
    """Update a model from its training data and the corrections."""
    from router.connectors.configuration import ConfigFile, Settings

    if file := config and ConfigFile(config):
        file.refuse()
    settings = file.settings if file else Settings()
    model = model_at(model, settings)
    if rollback:
        from router.training.learn.versions import roll_back

        print(printable(f"Rolled {model} back to model {roll_back(model)}."))
        return
    keeps_running = config is not None and not once
    if not data:
        raise RouterError("give the training data as DATA, as for `router train`")
    if force and keeps_running:
        raise RouterError("--force is for one update: with --config, add --once")
    store = store_at(corrections, settings)
    if not (config or store.path.exists()):
        raise RouterError(f"the corrections {store.path} do not exist; `router correct` adds one")

    from router.cli.labelled import load_labelled
    from router.daemon.logs import configure_logs
    from router.daemon.signals import stop_quietly

    if keeps_running:
        stop_quietly()
    from router.training.learn import service
    from router.training.learn.learner import Learner

    learner = Learner(load_labelled(data, none, settings, text_column, topic_column, split), model)
    if file:
        configure_logs(file.variables.conceal)
    if file and keeps_running:
        service.keep_learning(learner, store, file)
    service.drain_feedback(store, settings)
    stored, faults = store.read()
    _warn(faults)
    _report(learner.learn(stored, settings, force=force), model)


def _report(outcome: "Outcome", path: Path) -> None:
    _warn(outcome.set_aside)
    if outcome.objection and outcome.model_id is None:
        raise RouterError(
            f"refused the new model, which is clearly worse: {outcome.objection}\n"
            f"{path} is unchanged, and the corrections stay stored. "
            "Withdraw the wrong ones, or take the model with --force"
        )
    if outcome.objection:
        _warn([f"the new model is clearly worse: {outcome.objection}"])
    _warn([f"{it} is not routed as corrected" for it in outcome.missed])
    verb = "Wrote" if outcome.is_new else "Nothing new to learn; kept"
    print(printable(f"{verb} {path}: model {outcome.model_id}"))
    print(f"  corrections that hold  {outcome.corrections - len(outcome.missed):,}", end="")
    print(f" of {outcome.corrections:,}")
    if outcome.new_topics:
        print(printable(f"  new topics             {', '.join(outcome.new_topics)}"))
    if outcome.held_out is not None:
        before = "" if outcome.held_out_before is None else f", from {outcome.held_out_before:.3f}"
        print(f"  held-out micro-F1      {outcome.held_out:.3f}{before}")


def _warn(warnings: list[str]) -> None:
    for warning in warnings[:_MOST_NAMED]:
        print(f"warning: {printable(warning)}", file=sys.stderr)
    if len(warnings) > _MOST_NAMED:
        print(f"warning: and {len(warnings) - _MOST_NAMED:,} more like these", file=sys.stderr)
