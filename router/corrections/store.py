"""The corrections file: JSON Lines, only ever added to, by any number of processes."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from router.corrections import lines
from router.corrections.correction import Entry, checked
from router.directory.durable import append_lines, make_folder
from router.errors import RouterError

if TYPE_CHECKING:
    from router.config.reading import Reading
    from router.corrections.contents import Contents
    from router.read.reader import Reader

_START_BYTES = 1 << 16


class Store:
    def __init__(self, path: str | Path, reading: "Reading | None" = None) -> None:
        self.path = Path(path)
        self._reading = reading

    @cached_property
    def reader(self) -> "Reader":
        from router.read.reader import Reader

        return Reader(self._reading)

    def add(self, raw: bytes, topics: Sequence[str], origin: str) -> None:
        """On disk when this returns. No topics means that the message belongs to none.

        Raises `BadCorrection` for a message that can never be stored, and a plain
        `RouterError` when the file is at fault, which may pass.
        """
        self.append([checked(self.reader.read(raw), topics, origin)])

    def append(self, entries: Sequence[Entry]) -> None:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        written = b"".join(lines.encode(replace(entry, at=now)) for entry in entries)
        with self._naming_faults("write"):
            make_folder(self.path.parent)
            with self.path.open("a+b", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                self._refuse_other_encodings(file)
                _end_last_line(file)
                append_lines(self.path, written)

    def read(self) -> "Contents":
        """A file that does not exist holds no corrections yet."""
        from router.corrections.contents import parse

        data = b""
        with self._naming_faults("read"), suppress(FileNotFoundError), self.path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            data = file.read()
        return parse(data, str(self.path), self.reader)

    def _refuse_other_encodings(self, file: BinaryIO) -> None:
        from router.datasets.lines import needs_recoding  # it loads the charset tables

        if needs_recoding(os.pread(file.fileno(), _START_BYTES, 0)):
            raise RouterError(
                f"cannot add to the corrections {self.path}: save it as UTF-8, with line feeds"
            )

    @contextmanager
    def _naming_faults(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = error.strerror
            raise RouterError(f"cannot {action} the corrections {self.path}: {cause}") from error


def _end_last_line(file: BinaryIO) -> None:
    """An editor may leave the last line open, and `append_lines` would cut it off as torn."""
    size = file.seek(0, os.SEEK_END)
    if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
        file.seek(0)
        if not lines.is_torn(file.read().rpartition(b"\n")[2]):
            file.write(b"\n")
