"""`router compare`."""

from typing import Annotated

import typer

from router.cli.options import (
    AsJson,
    ConfigFile,
    Data,
    NoTopic,
    Split,
    SplitChoice,
    TextColumns,
    TopicColumn,
)


def command(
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
    import msgspec

    from router.cli.labelled import load_labelled
    from router.cli.show.comparison import show
    from router.cli.show.console import progress_bar
    from router.connectors.configuration import load
    from router.studies.compare import compare, contenders

    examples = load_labelled(data, none, load(config), text_column, topic_column, split)
    with progress_bar() as progress:
        comparison = compare(examples, contenders(), max_examples, progress)
    if as_json:
        print(msgspec.json.encode(comparison).decode())
    else:
        show(comparison)
