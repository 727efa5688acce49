"""A configuration file to Settings, or to a list of everything that is wrong with it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from router.config.document import Document, Shape, Variables
from router.config.mistakes import Key, Mistake, dotted
from router.config.settings import Settings
from router.errors import RouterError, TransientError
from router.storage.text import read_text

_PLAINER = {
    "missing": "is required",
    "model_type": "must be a section of `key: value` lines",
    "dict_type": "must be a section of `key: value` lines",
    "tuple_type": "must be a list",
    "list_type": "must be a list",
    "string_type": "must be text; quote a value that starts with { or [",
    "path_type": "must be a path",
    "int_type": "must be a whole number",
    "int_parsing": "must be a whole number",
    "float_type": "must be a number",
    "float_parsing": "must be a number, such as 0.5",
    "bool_type": "must be true or false",
    "bool_parsing": "must be true or false",
}


class SettingsFile:
    """Reads past mistakes, so that later checks can add theirs to the same report."""

    def __init__(self, path: Path, schema: type[Settings], environment: Mapping[str, str]) -> None:
        self.path, self._schema = path, schema
        self.variables = Variables(environment)
        document = Document(read_text(path, "the configuration"), Shape(schema), self.variables)
        self._lines = document.lines
        self.mistakes = document.mistakes
        # Symbolic links are not followed: Kubernetes swaps them to deliver a new file.
        folder = path.absolute().parent
        settings = self._validate(document.values, folder)
        if settings.state is None:
            settings = settings.model_copy(update={"state": Path(f"{path.stem}.state")})
        self.settings: Settings = _anchored(settings, folder)

    def refuse(self, further: Iterable[Mistake] = ()) -> None:
        """Raise a RouterError if the file has mistakes, or there are `further` ones."""
        mistakes = self.mistakes + [m for m in further if not self._may_follow_from_known(m)]
        if mistakes:
            mistakes.sort(key=lambda mistake: self._line(mistake) or 0)
            raise RouterError("\n".join(dict.fromkeys(map(self._describe, mistakes))))

    @contextmanager
    def concealing(self) -> Iterator[None]:
        """An error may quote the configuration, so what came from variables is taken out of it."""
        try:
            yield
        except (RouterError, TransientError) as error:
            raise RouterError(self.variables.conceal(str(error))) from None

    def _validate(self, values: dict[str, Any], folder: Path) -> Settings:
        """Drop what is refused and try again: a section's own checks wait for its keys to pass."""
        while True:
            try:
                return self._schema.model_validate(values, context={"folder": folder})
            except ValidationError as error:
                found = [(_written_key(values, details), details) for details in error.errors()]
            for key, details in found:
                if details["type"] == "missing":
                    key = (*key, details["loc"][-1])
                # The members of a union each complain, and a key that was dropped seems missing.
                if not any(known.key == key and not known.line for known in self.mistakes):
                    self.mistakes.append(Mistake(key, _complaint(details)))
            if not all(key for key, _ in found):
                return self._schema()
            for key, _ in found:
                _drop(values, key)

    def _may_follow_from_known(self, mistake: Mistake) -> bool:
        """A key that was dropped seems to be missing, and so may the section that it was in."""
        key = mistake.key
        return any(
            key[: len(known.key)] == known.key or (len(key) == 1 and known.key[:1] == key)
            for known in self.mistakes
        )

    def _line(self, mistake: Mistake) -> int | None:
        enclosing = (mistake.key[:end] for end in range(len(mistake.key), 0, -1))
        return mistake.line or next((self._lines[k] for k in enclosing if k in self._lines), None)

    def _describe(self, mistake: Mistake) -> str:
        line = self._line(mistake)
        where = f"{self.path}:{line}" if line else str(self.path)
        parts = where, dotted(mistake.key), self.variables.conceal(mistake.complaint)
        return ": ".join(filter(None, parts)).replace("\n", " ")


def _written_key(values: Any, details: ErrorDetails) -> Key:
    """The error's location, less the steps that only exist inside pydantic."""
    key: list[str | int] = []
    for step in details["loc"]:
        in_list = isinstance(values, list) and isinstance(step, int) and step < len(values)
        if in_list or (isinstance(values, dict) and step in values):
            key.append(step)
            values = values[step]
    return tuple(key)


def _drop(values: dict[str, Any], key: Key) -> None:
    """A list goes whole, so that no item changes its number."""
    *parents, last = key[: next((n for n, s in enumerate(key) if isinstance(s, int)), len(key))]
    for step in parents:
        values = values.get(str(step), {})
    values.pop(str(last), None)


def _complaint(details: ErrorDetails) -> str:
    if details["input"] is None and details["type"].endswith(("_type", "literal_error")):
        return "needs a value"
    message = details["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return _PLAINER.get(details["type"], message)


def _anchored(value: Any, folder: Path) -> Any:
    """The same value, with every path in it taken from `folder`."""
    if isinstance(value, Path):
        return folder / os.path.expanduser(value)  # noqa: PTH111 - Path's raises for ~unknown
    if isinstance(value, BaseModel):
        changed = {name: new for name, old in value if (new := _anchored(old, folder)) != old}
        return value.model_copy(update=changed) if changed else value
    if isinstance(value, dict):
        return {name: _anchored(item, folder) for name, item in value.items()}
    if type(value) in (tuple, list):
        return type(value)(_anchored(item, folder) for item in value)
    return value
