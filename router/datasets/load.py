"""Labelled data in any form to examples."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from router.datasets import reuters
from router.datasets.dates import seconds
from router.datasets.example import Dataset, Example
from router.datasets.files import File, files
from router.datasets.options import Options
from router.read.message import Message, Refusal
from router.read.reader import Reader


def load(
    paths: Sequence[str | Path], options: Options | None = None, *, none: Sequence[str | Path] = ()
) -> Dataset:
    options = options or Options()
    reader, dataset = Reader(options.reading), Dataset()
    for path in [*paths, *none]:
        for file in files(Path(path)):
            for raw, topics in _records(file, options):
                message = raw if isinstance(raw, Message) else reader.read(raw)
                if isinstance(message, Refusal):
                    dataset.passed_over[message.code] += 1
                    continue
                topics = () if path in none else topics
                dataset.examples.append(Example(message, topics, seconds(message.date)))
    return dataset


def _records(file: File, options: Options) -> Iterator[tuple[bytes | Message, tuple[str, ...]]]:
    data = file.read()
    if reuters.is_sgml(data):
        train, test = reuters.modapte(reuters.parse(data))
        for story in {"train": train, "test": test, "all": train + test}[options.split]:
            yield story.message, story.topics
    elif len(file.parts) > 1:
        yield data, ("/".join(file.parts[:-1]),)
    elif data.startswith(b"{"):
        for line in filter(bytes.strip, data.splitlines()):
            yield line, tuple(json.loads(line).get("topics", ()))
