"""The corrections file: JSON Lines, only ever added to, by any number of processes."""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from router.errors import RouterError
from router.storage.atomic import append_lines, make_folder
from router.storage.corrections import lines
from router.storage.corrections.correction import Entry

_START_BYTES = 1 << 16


class CorrectionLog:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def append(self, entries: Sequence[Entry]) -> None:
        """On disk when this returns. A `RouterError` means that the file is at fault."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        written = b"".join(lines.encode(replace(entry, at=now)) for entry in entries)
        with self._naming_faults("write"):
            make_folder(self.path.parent)
            with self.path.open("a+b", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                self._refuse_other_encodings(file)
                _end_last_line(file)
                append_lines(self.path, written)

    def read_bytes(self) -> bytes:
        """A file that does not exist holds no corrections yet."""
        with self._naming_faults("read"), suppress(FileNotFoundError), self.path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            return file.read()
        return b""

    def _refuse_other_encodings(self, file: BinaryIO) -> None:
        """Our lines would be unreadable among UTF-16, or after lines that end in a bare CR."""
        first_line = os.pread(file.fileno(), _START_BYTES, 0).partition(b"\n")[0]
        if b"\0" in first_line.rstrip(b"\0") or b"\r" in first_line.rstrip(b"\r"):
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
