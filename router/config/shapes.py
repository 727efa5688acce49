"""What a type annotation lets a value be, for reading YAML by it."""

import types
import typing
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, SecretStr


class Shape:
    def __init__(self, *annotations: Any) -> None:
        self._options = [option for annotation in annotations for option in _options(annotation)]

    @cached_property
    def fields(self) -> dict[str, "Shape"]:
        """The keys of a section; empty for anything else."""
        return {
            field.alias or name: Shape(field.annotation)
            for option in self._options
            if _is(option, BaseModel)
            for name, field in option.model_fields.items()
        }

    @property
    def is_section(self) -> bool:
        return self._allows(BaseModel)

    @property
    def is_container(self) -> bool:
        return self._allows(BaseModel, Mapping, tuple, list, frozenset)

    @property
    def is_path(self) -> bool:
        return self._allows(Path)

    @property
    def is_secret(self) -> bool:
        return self._allows(SecretStr)

    @property
    def allows_null(self) -> bool:
        return self._allows(types.NoneType)

    @property
    def values(self) -> "Shape":
        """The values of a mapping whose keys the user chooses."""
        return Shape(*(get_args(o)[1] for o in self._options if _is(get_origin(o), Mapping)))

    @property
    def items(self) -> "Shape":
        sequences = (o for o in self._options if get_origin(o) in (tuple, list, frozenset))
        return Shape(*(get_args(sequence)[0] for sequence in sequences))

    @property
    def choices(self) -> list[str]:
        literals = (get_args(o) for o in self._options if get_origin(o) is Literal)
        return [choice for literal in literals for choice in literal if isinstance(choice, str)]

    @property
    def wants_text(self) -> bool:
        """Whether to ignore YAML's guess at a scalar's type: to it, `no` is false and 010 is 8."""
        if self._allows(bool):
            return False
        textual, numeric = self._allows(str, Path, SecretStr), self._allows(int, float)
        if textual or numeric:
            return textual != numeric
        return bool(self.choices) or (bool(self.items._options) and self.items.wants_text)

    def _allows(self, *kinds: type) -> bool:
        return any(_is(get_origin(o) or o, kind) for o in self._options for kind in kinds)


def _options(annotation: Any) -> Iterator[Any]:
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from _options(get_args(annotation)[0])
    elif origin in (typing.Union, types.UnionType):
        for member in get_args(annotation):
            yield from _options(member)
    else:
        yield annotation


def _is(option: Any, kind: type) -> bool:
    return isinstance(option, type) and issubclass(option, kind)
