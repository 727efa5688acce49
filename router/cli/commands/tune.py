"""`router tune`."""

from pathlib import Path
from typing import Annotated

import typer

from router.cli.options import (
    ConfigFile,
    Data,
    NoTopic,
    Split,
    SplitChoice,
    TextColumns,
    TopicColumn,
    load_labelled,
)
from router.errors import RouterError


def command(
    data: Data,
    model: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Tune this model, on DATA that it has not seen, instead of cross-validating.",
        ),
    ] = None,
    config: ConfigFile = None,
    precision: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="The share of assignments that must be right."),
    ] = None,
    loss: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="The micro-F1 that may be lost against the SVM alone."),
    ] = None,
    plot: Annotated[
        Path, typer.Option(metavar="FILE", help="Where to draw the plot: .png, .svg or .pdf.")
    ] = Path("tune.png"),
    none: NoTopic = None,
    text_column: TextColumns = None,
    topic_column: TopicColumn = None,
    split: SplitChoice = Split.TRAIN,
) -> None:
    """Show quality against words read, and print the YAML for a precision or a loss budget."""
    if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise RouterError(f"--plot {plot}: the name must end in .png, .svg or .pdf")

    from router.cli.show.console import progress_bar
    from router.cli.show.tradeoff import draw, show
    from router.connectors.configuration import load
    from router.model import store
    from router.training.train import tradeoff
    from router.training.train.levels import BUDGET
    from router.training.train.trainer import train

    settings = load(config)
    stored = store.load(model) if model else None
    examples = load_labelled(data, none, settings, text_column, topic_column, split)
    if stored:
        unseen = tradeoff.unseen_by(stored, examples)
    else:
        with progress_bar() as progress:
            trained = train(examples, progress=progress)
        if trained.unseen is None:
            raise RouterError("there are too few messages to hold any out")
        stored, unseen = trained.model, trained.unseen
    budget = BUDGET if loss is None else loss
    found = tradeoff.explore(unseen, stored.manifest, settings.skim.machine, budget)
    show(found)
    draw(found).savefig(plot, dpi=130)
    print(f"The plot is in {plot}.\n")
    print(tradeoff.to_yaml(found, found.with_precision(precision) if precision else found.chosen))
