"""The commands that run on public or shipped data, and keep no model."""

from pathlib import Path
from typing import Annotated

import typer

from router.errors import RouterError
from router.terminal import printable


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
    from router.studies.report.page import headlines
    from router.studies.reproduce import reproduce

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
        from router.cli.demo.serving import serve_samples

        serve_samples()
    else:
        from router.cli.demo.tour import tour

        tour(kafka)
