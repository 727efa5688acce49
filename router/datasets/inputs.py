"""The raw messages in a file, a folder or standard input."""

import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from router.datasets.files import files


def raw_messages(path: str | Path) -> Iterator[bytes]:
    if str(path) == "-":
        yield from messages_in(sys.stdin.buffer.read(), "-")
        return
    for file in files(Path(path)):
        yield from messages_in(file.read(), file.name)


def messages_in(data: bytes, name: str) -> Iterator[bytes]:
    try:
        lines = isinstance(msgspec.json.decode(data.partition(b"\n")[0]), dict)
    except ValueError:
        lines = name.endswith(".jsonl")
    yield from (line for line in data.splitlines() if line.strip()) if lines else [data]
