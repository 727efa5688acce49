"""fastText's lines: `__label__sport __label__money The club was sold`."""

import re
from collections.abc import Iterator

from router.labels import clean
from router.training.datasets.record import Record

_LABEL = re.compile(r"(?<![^\s\ufeff])__label__(\S*)", re.IGNORECASE)


def is_fasttext(start: str) -> bool:
    lines = [line for line in start.split("\n") if line.strip() and not line.startswith("#")][:20]
    return bool(lines) and 2 * sum(_LABEL.search(line) is not None for line in lines) >= len(lines)


def records(text: str) -> Iterator[Record]:
    """Labels may stand anywhere in a line. A line without one belongs to no topic."""
    for line in text.split("\n"):
        if clean(line) and not (line.startswith(("#", "```")) and not _LABEL.search(line)):
            labels = (clean(label).rstrip(",") for label in _LABEL.findall(line))
            body = _LABEL.sub("", line).strip(" \t,\ufeff")
            yield Record({"body": body}, tuple(dict.fromkeys(filter(None, labels))))
