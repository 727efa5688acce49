"""fastText's lines: `__label__sport __label__money The club was sold`."""

import re
from collections.abc import Iterator

from router.labels import clean

_LABEL = re.compile(r"(?<![^\s\ufeff])__label__(\S*)", re.IGNORECASE)


def is_fasttext(start: bytes) -> bool:
    if b"__label__" not in start.lower():
        return False
    text = start.decode(errors="replace")
    lines = [line for line in text.split("\n") if line.strip() and not line.startswith("#")][:20]
    return bool(lines) and 2 * sum(_LABEL.search(line) is not None for line in lines) >= len(lines)


def labelled_lines(text: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each line's text and its labels, which may stand anywhere in it."""
    for line in text.split("\n"):
        if clean(line) and not (line.startswith(("#", "```")) and not _LABEL.search(line)):
            labels = (clean(label).rstrip(",") for label in _LABEL.findall(line))
            body = _LABEL.sub("", line).strip(" \t,\ufeff")
            yield body, tuple(dict.fromkeys(filter(None, labels)))
