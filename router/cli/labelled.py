"""DATA arguments to examples, with a line on what was found."""

import sys
from collections.abc import Sequence

from router.cli.data_options import Split, data_options
from router.config.settings import Settings
from router.datasets.example import Example
from router.datasets.load import load
from router.datasets.summary import summary
from router.terminal import printable


def load_labelled(
    data: Sequence[str],
    none: Sequence[str] | None,
    settings: Settings,
    text_columns: Sequence[str] | None,
    topic_column: str | None,
    split: Split,
) -> list[Example]:
    options = data_options(settings.read, text_columns, topic_column, split)
    dataset = load(data, options, none=none or ())
    print(printable(summary(dataset)), file=sys.stderr)
    return dataset.examples
