"""The arguments shared by the commands that use a model."""

from pathlib import Path
from typing import Annotated

import typer

ModelFile = Annotated[
    Path, typer.Option("--model", metavar="FILE", help="A model from `router train`.")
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
