"""The corrections file, with the reader that turns raw messages and edited lines into text."""

from collections.abc import Sequence
from pathlib import Path

from router.config.reading import Reading
from router.pipeline.read.reader import Reader
from router.storage.corrections.correction import checked
from router.storage.corrections.log import CorrectionLog
from router.training.corrections.contents import Contents, parse


class Store(CorrectionLog):
    def __init__(self, path: str | Path, reading: Reading | None = None) -> None:
        super().__init__(path)
        self.reader = Reader(reading)

    def add(self, raw: bytes, topics: Sequence[str], origin: str) -> None:
        """On disk when this returns. No topics means that the message belongs to none.

        Raises `BadCorrection` for a message that can never be stored, and a plain
        `RouterError` when the file is at fault, which may pass.
        """
        self.append([checked(self.reader.read(raw), topics, origin)])

    def read(self) -> Contents:
        return parse(self.read_bytes(), str(self.path), self.reader)
