"""`router demo`."""

from typing import Annotated

import typer

from router.errors import RouterError


def command(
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
