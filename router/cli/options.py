"""The arguments that several commands share."""

import warnings
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from router.errors import RouterError, RouterWarning

if TYPE_CHECKING:
    from router.config.settings import Settings
    from router.corrections.file import CorrectionsFile
    from router.training.datasets.example import Example
    from router.training.learn.versions import Versions

ModelFile = Annotated[
    Path | None,
    typer.Option("--model", metavar="FILE", help="A model, unless --config names one."),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="The daemon's YAML; every key is optional."),
]
Config = Annotated[Path, typer.Option(metavar="FILE", help="The YAML configuration.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead.")]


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


class Split(StrEnum):
    TRAIN = "train"
    TEST = "test"
    ALL = "all"


_DATA = typer.Argument(
    metavar="DATA...",
    help="Labelled messages: a folder a topic, Maildir, mbox, CSV, TSV, a workbook, JSON, "
    "Avro, Parquet, fastText lines or the Reuters SGML, packed or not; "
    "or a mailbox, Kafka topics or an OPML file.",
)
Data = Annotated[list[str], _DATA]
OptionalData = Annotated[list[str] | None, _DATA]
EncoderName = Annotated[
    str | None,
    typer.Option(
        "--encoder",
        metavar="NAME_OR_FOLDER",
        help="A sentence-transformers model, in place of the built-in English word vectors.",
    ),
]
Independent = Annotated[
    bool, typer.Option("--independent", help="Judge each topic alone; give all that fit.")
]
NoTopic = Annotated[
    list[str] | None,
    typer.Option("--none", metavar="DATA", help="Messages that belong to no topic. Repeatable."),
]
TextColumns = Annotated[
    list[str] | None,
    typer.Option(
        "--text-column",
        metavar="NAME",
        help="The column or JSON key with the text; a column's number will do. Repeatable.",
    ),
]
TopicColumn = Annotated[
    str | None,
    typer.Option(
        "--topic-column",
        metavar="NAME",
        help="The column or JSON key with the topics; a column's number will do. "
        "Several may be listed with commas.",
    ),
]
SplitChoice = Annotated[
    Split, typer.Option("--split", help="Which side of the Reuters SGML's ModApte split to read.")
]


def load_labelled(
    data: Sequence[str],
    none: Sequence[str] | None,
    settings: "Settings",
    text_columns: Sequence[str] | None,
    topic_column: str | None,
    split: Split,
) -> "list[Example]":
    from router.training.datasets.example import Options
    from router.training.datasets.load import labelled

    options = Options(settings, tuple(text_columns or ()), topic_column, split.value)
    return labelled(data, none or (), options)


CorrectionsOption = Annotated[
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
