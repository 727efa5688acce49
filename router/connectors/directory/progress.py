"""How far each file has been routed, as the state file keeps it."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from router.connectors.directory.scanner import Stamp
from router.pipeline.read.containers.cutting import Comment
from router.pipeline.read.containers.mbox import mail_in
from router.storage.records import Records
from router.storage.state import State

_STARTED = ""  # a key that no file has; only its presence counts
_MAILDIR_PLACE = re.compile(r"(^|/)(?:new|cur)/(\d+\.[^/:]+)(?::2,[^/]*)?\Z")


class Mark(NamedTuple):
    """A file's first so many messages are routed."""

    messages: int
    digest: bytes  # of those messages
    stamp: Stamp | None  # of the file, once they are all that it holds


class Progress:
    def __init__(self, state: State, root: Path, group: str) -> None:
        self._marks = Records(state, f"directory {group} {root.resolve()}", Mark)
        self._missed: set[str] = set()

    @property
    def is_first_start(self) -> bool:
        return _STARTED not in self._marks

    def begin(self, passed_over: Mapping[str, Mark]) -> None:
        self.record({**passed_over, _STARTED: Mark(0, b"", None)})

    def mark(self, path: str) -> Mark | None:
        return self._marks.get(_key(path))

    def record(self, marks: Mapping[str, Mark]) -> None:
        self._marks.put({_key(path): mark for path, mark in marks.items()})

    def forget_all_but(self, paths: Iterable[str]) -> None:
        """A file must be missing twice running: one that is being moved can escape a scan."""
        missing = self._marks.keys() - {_STARTED, *map(_key, paths)}
        self._marks.delete(missing & self._missed)
        self._missed = missing


def unrouted(
    messages: Callable[[], Iterable[bytes]], stamp: Stamp, mark: Mark | None
) -> Iterator[tuple[bytes | None, Mark]]:
    """Each message past the mark, with the mark it leads to; then None, with the final mark.

    A file that still begins with the marked messages has only grown. Any other is read afresh.
    Comment lines are not routed, but they count, because stored marks have counted them.
    """
    digest, count = hashlib.blake2b(digest_size=16), 0
    routed = mark.messages if mark else 0
    for count, message in enumerate(messages(), 1):
        digest.update(_fingerprint(message))
        if count > routed:
            if not isinstance(message, Comment):
                yield message, Mark(count, digest.digest(), None)
        elif mark and count == routed and digest.digest() != mark.digest:
            break
    else:
        if count >= routed:
            yield None, Mark(count, digest.digest(), stamp)
            return
    yield from unrouted(messages, stamp, None)


def _fingerprint(message: bytes) -> bytes:
    """A lone mail keeps its mbox framing, and loses it once another is appended."""
    bare = mail_in(message) if message.startswith(b"From ") else message
    return hashlib.sha256(bare.rstrip(b"\r\n")).digest()


def _key(path: str) -> str:
    """A Maildir message is still the same when a reader moves it to cur or changes its flags."""
    return _MAILDIR_PLACE.sub(r"\1new/\2", path)
