"""DATA arguments to examples, with a line on what was found."""

from collections.abc import Sequence

from router.cli.options import Split, data_options
from router.config.settings import Settings
from router.training.datasets.example import Example
from router.training.datasets.gather import labelled, unlabelled


def load_labelled(
    data: Sequence[str],
    none: Sequence[str] | None,
    settings: Settings,
    text_columns: Sequence[str] | None,
    topic_column: str | None,
    split: Split,
) -> list[Example]:
    return labelled(data, none or (), data_options(settings, text_columns, topic_column, split))


def load_unlabelled(
    data: Sequence[str],
    settings: Settings,
    text_columns: Sequence[str] | None = None,
    split: Split = Split.ALL,
) -> list[Example]:
    return unlabelled(data, data_options(settings, text_columns, None, split))
