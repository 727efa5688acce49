"""How far a folder has been routed."""

from collections.abc import Iterable

import msgspec

from router.storage.records import Records
from router.storage.state import State


class Cursor(msgspec.Struct, frozen=True):
    validity: int
    next_uid: int  # all mail below it is done with, but for what is put off
    put_off: frozenset[int] = frozenset()  # listed, but the server did not hand it over
    # `input.start`: mail below this UID is passed over if it arrived before this time.
    old_below: int = 0
    start_seconds: float | None = None


class Progress:
    def __init__(self, state: State, group: str, folder: str, *, read_only: bool) -> None:
        self._state, self._read_only = state, read_only
        self._key = f"{group}/{folder}"
        self._cursors = Records(state, "imap/cursors", Cursor, msgspec.json)
        self._routed = Records(state, f"imap/routed/{self._key}", bool, msgspec.json)

    def cursor(self) -> Cursor | None:
        return self._cursors.get(self._key)

    def was_routed(self, digest: str) -> bool:
        """For mail that returns under a new UID: moved back, or renumbered."""
        return self._routed.get(digest) is not None

    def record(self, cursor: Cursor, digests: Iterable[str] = ()) -> None:
        if not self._read_only:
            with self._state.transaction():
                self._cursors.put({self._key: cursor})
                self._routed.put(dict.fromkeys(digests, True))
