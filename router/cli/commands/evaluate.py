"""`router evaluate`."""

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


def command(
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
    import sys

    from router.cli.show.console import show_overall, show_topics
    from router.pipeline.decider import Decider
    from router.terminal import json_lines, printable
    from router.training.evaluate.quality import evaluate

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
        sys.stdout.buffer.write(json_lines([quality]))
    else:
        show_topics(quality)
        show_overall(quality)
