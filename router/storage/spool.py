"""A folder for messages that a sink has refused for good.

NAME.message holds a message's bytes, and NAME.json its key and headers. NAME is a hash of both,
so a message that comes again is stored once. NAME.settled lists what a stopped sink had
already sent of a batch that will come again.
"""

import hashlib
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from router.errors import RouterError, TransientError
from router.storage.atomic import write_files

VERSION = 1
_NAME = re.compile(r"[0-9a-f]{32}\.message")

Header = tuple[str, bytes | None]


class Spooled(NamedTuple):
    value: bytes
    key: bytes | None
    headers: list[Header]


class _Versioned(msgspec.Struct):
    version: int


class _Details(_Versioned):
    key: bytes | None
    headers: list[Header]


class _Settled(_Versioned):
    keys: set[str]


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def keep(self, value: bytes, key: bytes | None, headers: Iterable[Header]) -> Path:
        """On disk when this returns. Raises TransientError if it cannot be written."""
        details = msgspec.json.encode(_Details(VERSION, key, list(headers)))
        path = self.folder / _name(details, value)
        self._write({path.with_suffix(".json"): details, path: value})
        return path

    def keep_settled(self, keys: set[str]) -> None:
        content = msgspec.json.encode(_Settled(VERSION, keys))
        self._write({(self.folder / _name(content, b"")).with_suffix(".settled"): content})

    def take_settled(self) -> set[str]:
        """A list that cannot be read costs only repeats."""
        keys: set[str] = set()
        for path in self.folder.glob("*.settled"):
            with suppress(OSError, msgspec.DecodeError):
                keys |= msgspec.json.decode(path.read_bytes(), type=_Settled).keys
                path.unlink()
        return keys

    def restore(self, name: str) -> Spooled | None:
        """None if this spool does not hold the message, or holds it damaged."""
        if not _NAME.fullmatch(name):
            return None
        path = self.folder / name
        try:
            value, stored = path.read_bytes(), path.with_suffix(".json").read_bytes()
            if msgspec.json.decode(stored, type=_Versioned).version > VERSION:
                raise RouterError(f"{path} was written by a newer router; upgrade to replay it")
        except (OSError, msgspec.DecodeError):
            return None
        if _name(stored, value) != name:
            return None
        details = msgspec.json.decode(stored, type=_Details)
        return Spooled(value, details.key, details.headers)

    def names(self) -> list[str]:
        """Of the messages that it holds, the oldest first."""
        paths = [path for path in self.folder.glob("*.message") if _NAME.fullmatch(path.name)]
        return [path.name for path in sorted(paths, key=lambda path: path.stat().st_mtime_ns)]

    def remove(self, name: str) -> None:
        path = self.folder / name
        path.unlink(missing_ok=True)
        path.with_suffix(".json").unlink(missing_ok=True)

    def _write(self, contents: dict[Path, bytes]) -> None:
        try:
            write_files(contents)
        except OSError as error:
            cause = f"cannot write in the spool {self.folder}: {error.strerror}"
            raise TransientError(cause) from None


def _name(details: bytes, value: bytes) -> str:
    return f"{hashlib.sha256(details + value).hexdigest()[:32]}.message"
