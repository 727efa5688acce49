"""The commands that try the router and the papers' methods out, and keep no model."""

import sys
from pathlib import Path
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
    load_labelled,
)
from router.errors import RouterError
from router.terminal import json_lines, printable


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
    from router.cli.show.comparison import show
    from router.cli.show.console import progress_bar
    from router.connectors.configuration import load
    from router.studies.compare import compare, contenders

    examples = load_labelled(data, none, load(config), text_column, topic_column, split)
    with progress_bar() as progress:
        comparison = compare(examples, contenders(), max_examples, progress)
    if as_json:
        sys.stdout.buffer.write(json_lines([comparison]))
    else:
        show(comparison)


def reproduce(
    data: Annotated[
        Path, typer.Option(metavar="REUTERS", help="The Reuters-21578 archive or folder.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to write report.html and results.json.")
    ],
) -> None:
    """Repeat the experiments of the two papers, and set our figures beside theirs."""
    from router.cli.show.console import console, progress_bar, table
    from router.studies.report.page import headlines
    from router.studies.reproduce import reproduce

    with progress_bar() as progress:
        results = reproduce(data, out, progress)
    (first, *columns), *rows = headlines(results)
    shown = table(first, *columns)
    for row in rows:
        shown.add_row(*row)
    console().print(shown)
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
        from router.cli.demo.serving import serve_samples

        serve_samples()
    else:
        from router.cli.demo.tour import tour

        tour(kafka)
