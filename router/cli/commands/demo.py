"""`router demo`."""

from typing import Annotated

import typer


def command(
    kafka: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Route through this broker, on new demo-* topics."),
    ] = None,
) -> None:
    """Train on the samples that ship with the router, and route some more."""
    from router.cli.demo.tour import tour

    tour(kafka)
