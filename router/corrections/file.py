"""The corrections file: JSON Lines, only ever added to, by any number of processes."""

import fcntl
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

from router.config.reading import Reading
from router.corrections.correction import Entry, checked
from router.corrections.lines import OPENING, encode, is_torn, parse
from router.corrections.standing import Standing
from router.errors import RouterError
from router.pipeline.read.reader import Reader
from router.storage.atomic import FileVersion, append_lines, file_version, make_folder, private_mode

_START_BYTES = 1 << 16


class CorrectionsFile:
    """Keep one to follow the file: it parses only what the router has added since the last read."""

    def __init__(self, path: str | Path, reading: Reading | None = None) -> None:
        self.path, self.reader = Path(path), Reader(reading)
        self._lock = threading.Lock()
        self._standing, self._fault = Standing(), ""
        self._version: FileVersion = None
        self._parsed = 0, 0  # the size and checksum of the bytes behind `_standing`

    def read(self) -> Standing:
        """The same object until the file changes. A file that does not exist holds nothing yet."""
        with self._lock, self._naming_faults("read"):
            version = file_version(self.path)
            if version is None or version != self._version:  # it may be there, but out of reach
                data = self._bytes()
                try:
                    self._standing, self._fault = self._standing_in(data), ""
                    self._parsed = len(data), crc32(data)
                except RouterError as error:
                    self._fault = str(error)
                self._version = version
            if self._fault:
                raise RouterError(self._fault)
            return self._standing

    def last_good(self) -> Standing:
        """For those who must go on whatever becomes of the file. The learner reports its faults."""
        with suppress(RouterError):
            return self.read()
        return self._standing

    def add(self, raw: bytes, topics: Sequence[str], origin: str, by: str = "") -> None:
        """Raises `BadCorrection` for a message that can never be stored."""
        self.append([checked(self.reader.read(raw), topics, origin, by)])

    def append(self, entries: Sequence[Entry]) -> None:
        """On disk when this returns. A `RouterError` means that the file is at fault."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        written = b"".join(encode(replace(entry, at=now)) for entry in entries)
        with self._naming_faults("write"):
            make_folder(self.path.parent)
            private = partial(os.open, mode=private_mode(self.path.parent))
            with open(self.path, "a+b", buffering=0, opener=private) as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                self._refuse_other_encodings(file)
                _end_last_line(file)
                append_lines(self.path, written)

    def _bytes(self) -> bytes:
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            return file.read()
        return b""

    def _standing_in(self, data: bytes) -> Standing:
        """A person's lines are read beside all the others, which show what their labels mean."""
        size, checksum = self._parsed
        if not (size or data):
            return self._standing
        has_grown = data[size - 1 : size] == b"\n" and crc32(memoryview(data)[:size]) == checksum
        if has_grown and all(line.startswith(OPENING) for line in data[size:].splitlines()):
            with suppress(RouterError):  # the whole file gives a fault its right line
                added, faults = parse(data[size:], str(self.path), self.reader)
                if not faults:
                    return self._standing.plus(added)
        entries, faults = parse(data, str(self.path), self.reader)
        if faults and not entries:
            raise RouterError(f"{faults[0]}; no line of the file is a correction")
        return Standing(entries, faults)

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
        if not is_torn(file.read().rpartition(b"\n")[2]):
            file.write(b"\n")
