"""Which directory to watch, and which to write to."""

from pathlib import Path

from pydantic import Field

from router.config import endpoints, settings
from router.connectors.directory.layout import FOLDERS
from router.pipeline.route.table import Addressing


class Input(endpoints.Input):
    directory: Path | None = None


class Output(endpoints.Output):
    directory: Path | None = None
    atom: bool = False


class Settings(settings.Settings):
    input: Input = Field(default_factory=Input)
    output: Output = Field(default_factory=Output)


def addressing(settings: Settings) -> Addressing:
    return Addressing("directory", FOLDERS, shows_messages=settings.output.atom)


def follows_corrections(settings: Settings) -> bool:
    """Only where people read the output. A program would take a moved file for a new message."""
    is_for_reading = settings.output.atom or "feeds" in settings.input.model_fields_set
    return is_for_reading and settings.learn.corrections is not None
