"""The arguments shared by the commands that read labelled data."""

from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from router.config.settings import Settings
    from router.training.datasets.options import Options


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


def data_options(
    settings: "Settings", text_columns: Sequence[str] | None, topic_column: str | None, split: Split
) -> "Options":
    from router.training.datasets.options import Options

    return Options(settings, tuple(text_columns or ()), topic_column, split.value)
