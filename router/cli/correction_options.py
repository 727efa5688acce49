"""The arguments shared by `router correct` and `router learn`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from router.errors import RouterError

if TYPE_CHECKING:
    from router.config.settings import Settings
    from router.training.corrections.store import Store

CorrectionsFile = Annotated[
    Path | None,
    typer.Option(
        "--corrections", metavar="FILE", help="JSON Lines. Default: learn.corrections in --config."
    ),
]
ConfiguredModel = Annotated[
    Path | None, typer.Option("--model", metavar="FILE", help="Default: model in --config.")
]
Force = Annotated[
    bool, typer.Option("--force", help="Take the new model even if it is clearly worse.")
]
Author = Annotated[
    str, typer.Option("--by", metavar="NAME", help="Who is making the change.", show_default=False)
]


def store_at(given: Path | None, settings: "Settings") -> "Store":
    from router.training.corrections.store import Store

    if (path := given or settings.learn.corrections) is None:
        raise RouterError("give --corrections FILE, or a --config that has learn.corrections")
    return Store(path, settings.read)


def model_at(given: Path | None, settings: "Settings") -> Path:
    if (path := given or settings.model) is None:
        raise RouterError("give --model FILE, or a --config that has model")
    return path
