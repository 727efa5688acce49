"""The arguments that several commands share."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from router.errors import RouterError, RouterWarning

if TYPE_CHECKING:
    from router.config.settings import Settings
    from router.corrections.file import CorrectionsFile
    from router.training.learn.versions import Versions


def argument(metavar: str, help: str) -> Any:
    return typer.Argument(metavar=metavar, help=help)


def flag(name: str, help: str) -> Any:
    return typer.Option(False, name, help=help)


def more_data(help: str) -> Any:
    """Typer would take the name of a plain option from its metavar, and so spell it --DATA."""
    return typer.Option(None, "--data", metavar="DATA", help=f"{help} Repeatable.")


def option(metavar: str, help: str) -> Any:
    """Named after its parameter, which must be given unless it has a default of its own."""
    return typer.Option(metavar=metavar, help=help)


def optional(metavar: str | None, help: str, default: object = None, **checks: Any) -> Any:
    return typer.Option(default, metavar=metavar, help=help, **checks)


ModelFile = Annotated[Path | None, option("FILE", "A model, unless --config names one.")]
ConfigFile = Annotated[Path | None, option("FILE", "The daemon's YAML; every key is optional.")]
Config = Annotated[Path, option("FILE", "The YAML configuration.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead.")]
ConfiguredModel = Annotated[Path | None, option("FILE", "Default: model in --config.")]
CorrectionsOption = Annotated[
    Path | None, option("FILE", "JSON Lines. Default: learn.corrections in --config.")
]
Force = Annotated[
    bool, typer.Option("--force", help="Take the new model even if it is clearly worse.")
]
Author = Annotated[str, option("NAME", "Who is making the change.")]


def model_and_settings(model: Path | None, config: Path | None) -> "tuple[Path, Settings]":
    """`--model` outranks the configuration's."""
    from router.connectors.configuration import load

    settings = load(config)
    if (path := model or settings.model) is None:
        raise RouterError("give a model by --model, or a --config that names one")
    if settings.model_url and not model:
        from router.daemon.fetching import fetch_or_keep

        if warning := fetch_or_keep(settings):
            warnings.warn(warning, RouterWarning, stacklevel=1)
    return path, settings


DATA = argument(
    "DATA...",
    "Labelled messages: a folder a topic, Maildir, mbox, CSV, TSV, a workbook, JSON, "
    "Avro, Parquet, fastText lines or the Reuters SGML, packed or not; "
    "or a mailbox, Kafka topics or an OPML file.",
)
Data = Annotated[list[str], DATA]
Independent = Annotated[
    bool, typer.Option("--independent", help="Judge each topic alone; give all that fit.")
]
_ENCODER = "A sentence-transformers model, in place of the built-in English word vectors."
EncoderName = Annotated[str | None, option("NAME_OR_FOLDER", _ENCODER)]
NoTopic = Annotated[
    list[str] | None, option("DATA", "Messages that belong to no topic. Repeatable.")
]
_COLUMN = "The column or JSON key with the {}; a column's number will do. {}"
TextColumns = Annotated[list[str] | None, option("NAME", _COLUMN.format("text", "Repeatable."))]
TopicColumn = Annotated[
    str | None, option("NAME", _COLUMN.format("topics", "Several may be listed with commas."))
]
SplitChoice = Annotated[
    Literal["train", "test", "all"],
    typer.Option("--split", help="Which side of the Reuters SGML's ModApte split to read."),
]


def store_at(given: Path | None, settings: "Settings") -> "CorrectionsFile":
    from router.corrections.file import CorrectionsFile

    if settings.llm and settings.model and not (given or settings.learn.corrections):
        return versions_at(None, None, settings).require_corrections()
    if (path := given or settings.learn.corrections) is None:
        raise RouterError("give --corrections FILE, or a --config that has learn.corrections")
    return CorrectionsFile(path, settings.read)


def model_at(given: Path | None, settings: "Settings") -> Path:
    if (path := given or settings.model) is None:
        raise RouterError("give --model FILE, or a --config that has model")
    return path


def versions_at(
    model: Path | None, corrections: Path | None, settings: "Settings", by: str = ""
) -> "Versions":
    from router.training.learn.versions import Versions

    store = store_at(corrections, settings) if corrections or settings.learn.corrections else None
    return Versions(model_at(model, settings), settings, store, by=by)
