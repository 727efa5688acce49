"""`router train feeds.opml`. Every DATA argument is asked about, so this is light to import."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from router.config.reading import Reading
    from router.training.datasets.example import Dataset

_OPML_START = re.compile(rb"(?is)[^<\w]*+(?:<\?[^>]*>\s*|<!--.*?-->\s*|<![^>]*>\s*)*+<opml\b")


def is_opml(path: str) -> bool:
    """By its name or its first element."""
    try:
        if not Path(path).is_file():  # a pipe must not be read from
            return False
        with Path(path).open("rb") as file:
            start = file.read(4096).replace(b"\0", b"")  # as in UTF-16
    except (OSError, ValueError):
        return False
    return path.lower().endswith(".opml") or bool(_OPML_START.match(start))


def load_opml(path: str, reading: "Reading") -> "Dataset":
    """Fetches every feed that is in a folder. Its items are examples of that folder's topic."""
    from router.training.datasets.feed_examples import examples_from

    return examples_from(Path(path), reading)
