"""The corrections file, with the reader that turns raw messages and edited lines into text."""

from collections.abc import Sequence
from pathlib import Path

from router.config.reading import Reading
from router.corrections.correction import Entry, checked
from router.corrections.log import CorrectionLog
from router.pipeline.read.reader import Reader
from router.training.corrections.contents import Contents, entries_in, parse


class Store(CorrectionLog):
    def __init__(self, path: str | Path, reading: Reading | None = None) -> None:
        super().__init__(path)
        self.reader = Reader(reading)

    def add(self, raw: bytes, topics: Sequence[str], origin: str, by: str = "") -> None:
        """On disk when this returns. No topics means that the message belongs to none.

        Raises `BadCorrection` for a message that can never be stored, and a plain
        `RouterError` when the file is at fault, which may pass.
        """
        self.append([checked(self.reader.read(raw), topics, origin, by)])

    def read(self) -> Contents:
        return parse(self.read_bytes(), str(self.path), self.reader)

    def entries(self) -> tuple[list[Entry], list[str]]:
        """Every sound line in order, and a fault for each of the others."""
        return entries_in(self.read_bytes(), str(self.path), self.reader)
