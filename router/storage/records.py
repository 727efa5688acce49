"""One typed namespace of the state file."""

from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

import msgspec

from router.storage.state import State

Record = TypeVar("Record")


class Records(Generic[Record]):
    def __init__(self, state: State, namespace: str, kind: type[Record]) -> None:
        self._state, self._namespace = state, f"imap/{namespace}"
        self._decode = msgspec.json.Decoder(kind).decode

    def get(self, key: str) -> Record | None:
        value = self._state.get(self._namespace, key)
        return None if value is None else self._decode(value)

    def all(self) -> dict[str, Record]:
        return {key: self._decode(v) for key, v in self._state.items(self._namespace).items()}

    def put(self, records: Mapping[str, Record]) -> None:
        if records:
            encoded = {key: msgspec.json.encode(record) for key, record in records.items()}
            self._state.put(self._namespace, encoded)

    def delete(self, keys: Iterable[str]) -> None:
        self._state.delete(self._namespace, keys)
