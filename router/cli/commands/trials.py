"""The commands that measure a model or a method, or try one out."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from router.cli.options import (
    AsJson,
    ConfigFile,
    Data,
    ModelFile,
    NoTopic,
    Split,
    SplitChoice,
    TextColumns,
    TopicColumn,
    load_labelled,
    model_and_settings,
)
from router.errors import RouterError
from router.terminal import print_json, printable


def evaluate(
    data: Data,
    model: ModelFile = None,
    config: ConfigFile = None,
    none: NoTopic = None,
    as_json: AsJson = False,
    text_column: TextColumns = None,
    topic_column: TopicColumn = None,
    split: SplitChoice = Split.TEST,
) -> None:
    """Measure a model on labelled messages, overall and by topic."""
    from router.cli.show.console import show_overall, show_topics
    from router.pipeline.decider import Decider
    from router.training.evaluate import evaluate

    model, settings = model_and_settings(model, config)
    decider = Decider.load(model, settings)
    examples = load_labelled(data, none, settings, text_column, topic_column, split)
    quality = evaluate(decider, examples)
    if strangers := sorted(set(quality.topics) - set(decider.topics)):
        names = printable(", ".join(strangers))
        print(f"warning: topics that the model lacks count as missed: {names}", file=sys.stderr)
    if settings.rules:
        print(
            "note: this measures the model alone; `check --against` measures rules", file=sys.stderr
        )
    if as_json:
        print_json(quality)
    else:
        show_topics(quality)
        show_overall(quality)


def inspect(model: ModelFile = None, config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Show a model's topics, examples, held-out quality, thresholds and strongest words."""
    from router.cli.show.console import show_model
    from router.model.store import load
    from router.training.evaluate import strongest_words

    stored = load(model_and_settings(model, config)[0])
    manifest, strongest = stored.manifest, strongest_words(stored)
    if not as_json:
        show_model(stored, strongest)
        return
    topics = zip(manifest.topics, manifest.examples, strongest, strict=True)
    record = {
        "model": stored.id,
        "evidence": manifest.evidence,
        "svm": manifest.svm,
        "topics": [{"topic": it, "examples": count, "words": words} for it, count, words in topics],
        "auto": {machine: tuned.levels for machine, tuned in manifest.machines.items()},
        "held_out": manifest.held_out,
        "descriptions": manifest.descriptions,
        "sources": stored.sources,
    }
    print_json(record)


def tune(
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
    from router.cli.show.trials import draw_tradeoff, show_tradeoff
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
    show_tradeoff(found)
    draw_tradeoff(found).savefig(plot, dpi=130)
    print(f"The plot is in {plot}.\n")
    print(tradeoff.to_yaml(found, found.with_precision(precision) if precision else found.chosen))


def compare(
    data: Data,
    none: NoTopic = None,
    max_examples: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=8,
            help="The most examples that the papers' methods train on. "
            "By default 4,000, or down to 1,000 with many topics.",
        ),
    ] = None,
    config: ConfigFile = None,
    as_json: AsJson = False,
    text_column: TextColumns = None,
    topic_column: TopicColumn = None,
    split: SplitChoice = Split.TRAIN,
) -> None:
    """Try the papers' methods and the router's own on your data, with a learning curve."""
    from router.cli.show.console import progress_bar
    from router.cli.show.trials import show_comparison
    from router.connectors.configuration import load
    from router.studies.compare import compare, contenders

    examples = load_labelled(data, none, load(config), text_column, topic_column, split)
    with progress_bar() as progress:
        comparison = compare(examples, contenders(), max_examples, progress)
    if as_json:
        print_json(comparison)
    else:
        show_comparison(comparison)


def reproduce(
    data: Annotated[
        Path, typer.Option(metavar="REUTERS", help="The Reuters-21578 archive or folder.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to write report.html and results.json.")
    ],
) -> None:
    """Repeat the experiments of the two papers, and set our figures beside theirs."""
    from router.cli.show.console import print_table, progress_bar
    from router.studies.reproduce import headlines, reproduce

    with progress_bar() as progress:
        results = reproduce(data, out, progress)
    print_table(*headlines(results))
    print(printable(f"Wrote {out / 'report.html'} and {out / 'results.json'}"))


def demo(
    kafka: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Route through this broker, on new demo-* topics."),
    ] = None,
    serve: Annotated[
        bool, typer.Option("--serve", help="Open the review page on the samples.")
    ] = False,
) -> None:
    """Train on the samples that ship with the router, and route some more."""
    if serve and kafka is not None:
        raise RouterError("--serve routes from directory to directory; leave out --kafka")
    if serve:
        from router.cli.demo.tour import serve_samples

        serve_samples()
    else:
        from router.cli.demo.tour import tour

        tour(kafka)
