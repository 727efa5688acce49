"""The commands that measure a model or a method, or try one out."""

from pathlib import Path

from router.cli import options
from router.cli.options import AsJson, ConfigFile, Data, ModelFile, flag, option, optional
from router.errors import RouterError
from router.terminal import print_json, printable, say


def evaluate(
    data: Data,
    model: ModelFile = None,
    config: ConfigFile = None,
    none: options.NoTopic = None,
    as_json: AsJson = False,
    text_column: options.TextColumns = None,
    topic_column: options.TopicColumn = None,
    split: options.SplitChoice = "test",
) -> None:
    """Measure a model on labelled messages, overall and by topic."""
    from router.cli.show.console import show_overall, show_topics
    from router.pipeline.decider import Decider
    from router.training.datasets.example import Options
    from router.training.datasets.load import labelled
    from router.training.evaluate import evaluate

    model, settings = options.model_and_settings(model, config)
    decider = Decider.load(model, settings)
    reading = Options(settings, text_column or (), topic_column, split)
    examples = labelled(data, none or (), reading)
    quality = evaluate(decider, examples)
    if strangers := sorted(set(quality.topics) - set(decider.topics)):
        say(f"warning: topics that the model lacks count as missed: {', '.join(strangers)}")
    if settings.rules:
        say("note: this measures the model alone; `check --against` measures rules")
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

    stored = load(options.model_and_settings(model, config)[0])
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
    model: Path | None = optional(
        "FILE", "Tune this model, on DATA that it has not seen, instead of cross-validating."
    ),
    config: ConfigFile = None,
    precision: float | None = optional(
        None, "The share of assignments that must be right.", min=0, max=1
    ),
    loss: float | None = optional(
        None, "The micro-F1 that may be lost against the SVM alone.", min=0, max=1
    ),
    plot: Path = optional("FILE", "Where to draw the plot: .png, .svg or .pdf.", "tune.png"),
    none: options.NoTopic = None,
    text_column: options.TextColumns = None,
    topic_column: options.TopicColumn = None,
    split: options.SplitChoice = "train",
) -> None:
    """Show quality against words read, and print the YAML for a precision or a loss budget."""
    if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise RouterError(f"--plot {plot}: the name must end in .png, .svg or .pdf")

    from router.cli.show.console import progress_bar
    from router.cli.show.trials import draw_tradeoff, show_tradeoff
    from router.connectors.configuration import load
    from router.model import store
    from router.training.datasets.example import Options
    from router.training.datasets.load import labelled
    from router.training.train import tradeoff
    from router.training.train.levels import BUDGET
    from router.training.train.trainer import train

    settings = load(config)
    stored = store.load(model) if model else None
    reading = Options(settings, text_column or (), topic_column, split)
    examples = labelled(data, none or (), reading)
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
    none: options.NoTopic = None,
    max_examples: int | None = optional(
        "N",
        "The most examples that the papers' methods train on. "
        "By default 4,000, or down to 1,000 with many topics.",
        min=8,
    ),
    config: ConfigFile = None,
    as_json: AsJson = False,
    text_column: options.TextColumns = None,
    topic_column: options.TopicColumn = None,
    split: options.SplitChoice = "train",
) -> None:
    """Try the papers' methods and the router's own on your data, with a learning curve."""
    from router.cli.show.console import progress_bar
    from router.cli.show.trials import show_comparison
    from router.connectors.configuration import load
    from router.studies.compare import compare, contenders
    from router.training.datasets.example import Options
    from router.training.datasets.load import labelled

    reading = Options(load(config), text_column or (), topic_column, split)
    examples = labelled(data, none or (), reading)
    with progress_bar() as progress:
        comparison = compare(examples, contenders(), max_examples, progress)
    if as_json:
        print_json(comparison)
    else:
        show_comparison(comparison)


def reproduce(
    data: Path = option("REUTERS", "The Reuters-21578 archive or folder."),
    out: Path = option("DIR", "Where to write report.html and results.json."),
) -> None:
    """Repeat the experiments of the two papers, and set our figures beside theirs."""
    from router.cli.show.console import print_table, progress_bar
    from router.studies.reproduce import headlines, reproduce

    with progress_bar() as progress:
        results = reproduce(data, out, progress)
    print_table(*headlines(results))
    print(printable(f"Wrote {out / 'report.html'} and {out / 'results.json'}"))


def demo(
    kafka: str | None = optional("HOST:PORT", "Route through this broker, on new demo-* topics."),
    serve: bool = flag("--serve", "Open the review page on the samples."),
) -> None:
    """Train on the samples that ship with the router, and route some more."""
    if serve and kafka is not None:
        raise RouterError("--serve routes from directory to directory; leave out --kafka")
    from router.cli.demo.tour import serve_samples, tour

    if serve:
        serve_samples()
    else:
        tour(kafka)
