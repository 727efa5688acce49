"""How far a folder has been routed."""

import time
from collections.abc import Collection, Mapping

import msgspec

from router.connectors.imap import retention
from router.storage.records import Records
from router.storage.state import State


class Cursor(msgspec.Struct, frozen=True):
    validity: int
    next_uid: int  # all mail below it is done with, except what is put off
    put_off: frozenset[int] = frozenset()  # listed, but the server did not hand it over
    # `input.start`: mail below this UID is passed over if it arrived before this time.
    old_below: int = 0
    start_seconds: float | None = None


class _Seen(msgspec.Struct, array_like=True):
    """When and where a routed mail was last met."""

    time: int
    validity: int = 0
    uid: int = 0


class Progress:
    def __init__(self, state: State, group: str, folder: str, *, read_only: bool) -> None:
        self._state, self._read_only = state, read_only
        self._key = f"{group}/{folder}"
        self._cursors = Records(state, "imap/cursors", Cursor, msgspec.json)
        # By digest. Older state files have True.
        self._routed: Records[_Seen | bool] = Records(
            state,
            f"imap/routed/{self._key}",
            _Seen | bool,  # type: ignore[arg-type]  # a union is no class
            msgspec.json,
        )

    def cursor(self) -> Cursor | None:
        return self._cursors.get(self._key)

    def was_routed(self, digest: str) -> bool:
        """For mail that returns under a new UID: moved back, or renumbered."""
        return digest in self._routed

    def record(self, cursor: Cursor, uids: Mapping[str, int] | None = None) -> None:
        """`uids` are those of the mail that is done with, by its digest."""
        if not self._read_only:
            now = int(time.time())
            seen = {key: _Seen(now, cursor.validity, uid) for key, uid in (uids or {}).items()}
            with self._state.transaction():
                self._cursors.put({self._key: cursor})
                self._routed.put(seen)

    def prune(self, validity: int, present: Collection[int]) -> None:
        """Mail that is still in the folder is kept, or a renumbering would route it again."""
        if self._read_only:
            return
        routed, now = self._routed.all(), int(time.time())
        dated = {key: it if isinstance(it, _Seen) else _Seen(now) for key, it in routed.items()}
        self._routed.put({key: it for key, it in dated.items() if it is not routed[key]})
        self._routed.delete(
            key
            for key in retention.expired({key: it.time for key, it in dated.items()})
            if not (dated[key].validity == validity and dated[key].uid in present)
        )
