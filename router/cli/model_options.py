"""The arguments shared by the commands that use a model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from router.errors import RouterError

if TYPE_CHECKING:
    from router.config.settings import Settings

ModelFile = Annotated[
    Path | None,
    typer.Option("--model", metavar="FILE", help="A model, unless --config names one."),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="The daemon's YAML; every key is optional."),
]
Input = Annotated[
    str,
    typer.Argument(
        metavar="INPUT", help="A mail, JSON, feed or text file, or - for standard input."
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead.")]


def model_and_settings(model: Path | None, config: Path | None) -> "tuple[Path, Settings]":
    """`--model` outranks the configuration's."""
    from router.connectors.configuration import load

    settings = load(config)
    if (path := model or settings.model) is None:
        raise RouterError("give a model by --model, or a --config that names one")
    return path, settings
