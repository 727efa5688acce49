"""Groups values by shape, so that what a shape means is worked out once for all that have it.

The JSON reader works on columns: each of its functions takes a list of values, and returns a list
with one result for each. `None` stands for a value that is missing.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property, partial, wraps
from itertools import chain, compress, count, islice
from operator import itemgetter
from types import NoneType
from typing import Any, Concatenate, ParamSpec, TypeVar

from router.pipeline.read.field_names import may_hold_text, plain_name
from router.pipeline.read.limits import Memo

Column = list[Any]
Names = tuple[str, ...]
Result = TypeVar("Result")
Options = ParamSpec("Options")
ColumnReader = Callable[Concatenate[Column, Options], list[Result]]


class Shape:
    """The keys of a record, and what they are called in `field_names`."""

    def __init__(self, keys: tuple[Any, ...]) -> None:
        self.keys = keys
        spellings: dict[str, list[Any]] = {}
        for key in keys:
            spellings.setdefault(plain_name(key), []).append(key)
        self.spellings = spellings
        self.among = Memo[Names, Names](lambda names: tuple(filter(spellings.get, names)))

    @cached_property
    def text_keys(self) -> dict[Any, str]:
        """The keys that may hold text, with their plain names."""
        return {key: name for key in self.keys if may_hold_text(name := plain_name(key))}


_shapes = Memo[tuple[Any, ...], Shape](Shape, size=lambda keys: len(repr(keys)), most=2048)


def shape_of(record: dict[Any, Any]) -> Shape:
    return _shapes[tuple(record)]


class Rows(Column):
    """Records of one shape."""

    __slots__ = ("_firsts", "shape")

    def __init__(self, records: Iterable[dict[Any, Any]], shape: Shape) -> None:
        self.extend(records)
        self.shape = shape
        self._firsts: dict[Names, Column] = {}

    def at(self, key: Any) -> Column:
        return list(map(itemgetter(key), self))

    def first(self, names: Names) -> Column:
        """Each record's first value under these plain names that is not empty. Read-only."""
        present = self.shape.among[names]
        if present not in self._firsts:
            self._firsts[present] = self._first(present)
        return self._firsts[present]

    def _first(self, names: Names) -> Column:
        found: Column = []
        for name in names:
            for key in self.shape.spellings[name]:
                column = self.at(key)
                if found:
                    pairs = zip(found, column, strict=True)
                    column = [new if old is None else old for old, new in pairs]
                if all(column):
                    return column
                found = [value or (value if value == 0 else None) for value in column]
        return found or [None] * len(self)

    def each(self, names: Names) -> list[Column]:
        """A column for each of these plain names under which any record has a value."""
        columns = [self.first((name,)) for name in self.shape.among[names]]
        return [it for it in columns if it[0] is not None or it.count(None) < len(it)]

    def has(self, names: Names) -> list[bool]:
        return [value is not None for value in self.first(names)]


def by_shape(read: ColumnReader[Options, Result]) -> ColumnReader[Options, Result]:
    """Let `read` take any column, though it is only given values of one type, or `Rows`."""

    @wraps(read)
    def read_any(values: Column, /, *args: Options.args, **kwargs: Options.kwargs) -> list[Result]:
        if not values:
            return []
        if type(values) is Rows:
            return read(values, *args, **kwargs)
        types = set(map(type, values))
        shapes: list[Any]
        if types == {dict}:
            shapes = list(map(tuple, values))
        elif len(types) == 1 and not isinstance(values[0], dict):
            return read(values, *args, **kwargs)
        else:
            shapes = [tuple(value) if isinstance(value, dict) else type(value) for value in values]
        if shapes.count(first := shapes[0]) == len(shapes) and isinstance(first, tuple):
            return read(Rows(values, _shapes[first]), *args, **kwargs)
        # A shape is numbered by where it is first met, since tuples are slow to look up.
        firsts: dict[Hashable, int] = {}
        numbers = list(map(firsts.setdefault, shapes, count()))
        groups: dict[int, Column] = {number: [] for number in firsts.values()}
        for number, value in zip(numbers, values, strict=True):
            groups[number].append(value)
        results = {}
        for shape, number in firsts.items():
            group = groups[number]
            alike = Rows(group, _shapes[shape]) if isinstance(shape, tuple) else group
            results[number] = iter(read(alike, *args, **kwargs))
        return list(map(next, map(results.__getitem__, numbers)))

    return read_any


def null_as_blank(read: ColumnReader[Options, Result]) -> ColumnReader[Options, Result]:
    """As `by_shape`, for a `read` that takes null as "". Text then needs no grouping."""
    read_grouped = by_shape(read)

    @wraps(read)
    def read_any(values: Column, /, *args: Options.args, **kwargs: Options.kwargs) -> list[Result]:
        types = set(map(type, values))
        if types == {str}:
            return read(values, *args, **kwargs)
        if types == {str, NoneType}:
            return read([value or "" for value in values], *args, **kwargs)
        return read_grouped(values, *args, **kwargs)

    return read_any


def replace_where(
    results: list[Result],
    chosen: Sequence[object],
    values: Column,
    read: Callable[[Any], Sequence[Result]],
) -> None:
    """Read the values whose entry in `chosen` is true, and overwrite their results."""
    if all(chosen):
        results[:] = read(values)
    elif any(chosen):
        some = compress(values, chosen)
        found = read(Rows(some, values.shape) if isinstance(values, Rows) else list(some))
        for index, result in zip(compress(range(len(values)), chosen), found, strict=True):
            results[index] = result


def read_members(lists: Column, read: Callable[[Column], list[Result]]) -> list[list[Result]]:
    """Read the members of all the lists as one column, and give each list its own results."""
    results = iter(read(list(chain.from_iterable(lists))))
    return [list(islice(results, size)) for size in map(len, lists)]


Path = tuple[str, ...]
_ENVELOPES = ((), ("payload",), ("payload", "after"), ("after",))  # Kafka Connect's and Debezium's


def first_steps(paths: Mapping[str, tuple[Path, ...]]) -> frozenset[str]:
    """The plain names of the keys at which the paths of all fields start."""
    return frozenset(plain_name(path[0]) for own in paths.values() for path in own)


def at_paths(values: Column, paths: tuple[Path, ...]) -> Column:
    """For each value, what the paths lead to: one member, a list of them, or None.

    Paths start at the record, or else inside its envelope.
    """
    found: Column = [None] * len(values)
    for envelope in _ENVELOPES:
        look = partial(_at_any, paths=[envelope + path for path in paths])
        replace_where(found, [member is None for member in found], values, look)
        if None not in found:
            break
    return found


@by_shape
def _at_any(values: Column, paths: list[Path]) -> Column:
    if isinstance(values, Rows):  # a flattened record has the dots in its keys
        paths = [(key,) if (key := ".".join(path)) in values[0] else path for path in paths]
    columns = [follow(values, path) for path in paths]
    return columns[0] if len(columns) == 1 else list(map(_present, zip(*columns, strict=True)))


def follow(values: Column, path: Path) -> Column:
    return _step(values, path) if path else values


@by_shape
def _step(values: Column, path: Path) -> Column:
    step, rest = path[0], path[1:]
    if isinstance(values, Rows):
        if step == "*":
            return _step([list(record.values()) for record in values], path)
        named = values.at(step) if step in values[0] else values.first((plain_name(step),))
        return follow(named, rest)
    if not isinstance(values[0], list):
        return [None] * len(values)
    if step.isdecimal():
        index = int(step)
        return follow([it[index] if index < len(it) else None for it in values], rest)
    in_each = partial(follow, path=rest if step == "*" else path)
    return list(map(_present, read_members(values, in_each)))


def _present(members: Iterable[Any]) -> Column | None:
    return [member for member in members if member is not None] or None
