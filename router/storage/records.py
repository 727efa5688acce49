"""One typed namespace of the state file."""

from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Generic, TypeVar

import msgspec

from router.errors import RouterError
from router.storage.state import State

Record = TypeVar("Record")


class Records(Generic[Record]):
    """A namespace's name and codec are part of the file's format, so neither may change."""

    def __init__(
        self, state: State, namespace: str, kind: type[Record], codec: ModuleType = msgspec.msgpack
    ) -> None:
        self._state, self._namespace = state, namespace
        self._encode, self._decoder = codec.encode, codec.Decoder(kind)

    def __contains__(self, key: str) -> bool:
        return self._state.get(self._namespace, key) is not None

    def keys(self) -> set[str]:
        return set(self._state.items(self._namespace))

    def get(self, key: str) -> Record | None:
        value = self._state.get(self._namespace, key)
        return None if value is None else self._decode(value)

    def all(self) -> dict[str, Record]:
        return {key: self._decode(it) for key, it in self._state.items(self._namespace).items()}

    def put(self, records: Mapping[str, Record]) -> None:
        if records:
            self._state.put(self._namespace, {key: self._encode(it) for key, it in records.items()})

    def delete(self, keys: Iterable[str]) -> None:
        self._state.delete(self._namespace, keys)

    def _decode(self, value: bytes) -> Record:
        try:
            record: Record = self._decoder.decode(value)
        except ValueError as error:
            raise RouterError(f"the state file {self._state.path} is damaged: {error}") from None
        return record
