"""Directories that cannot be used, or whose output would be read again as input."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from router.config.mistakes import Mistake
from router.connectors.directory.settings import Settings


def directory_mistakes(settings: Settings, destinations: Sequence[str]) -> Iterator[Mistake]:
    source, output = settings.input, settings.output
    if output.atom and output.directory is None:
        yield Mistake(("output", "atom"), "needs output.directory")
    if source.directory and (fault := _input_fault(source.directory)):
        yield Mistake(("input", "directory"), fault)
    if output.directory and (fault := _output_fault(output.directory)):
        yield Mistake(("output", "directory"), fault)
    yield from directory_loops(settings, destinations)


def directory_loops(settings: Settings, destinations: Sequence[str]) -> Iterator[Mistake]:
    if (source := settings.input.directory) is None:
        return
    output = settings.output
    for key, value in output:
        if isinstance(value, Path) and _holds(source, value):
            yield Mistake(("output", key), "is inside input.directory, so it would be read again")
    if (root := output.directory) and not _holds(source, root):
        for name in destinations:
            if _holds(source, root / name) or _holds(root / name, source):
                complaint = f"its folder {name} overlaps input.directory, so it would be read again"
                yield Mistake(("output", "directory"), complaint)


def _holds(outer: Path, inner: Path) -> bool:
    try:
        return inner.resolve().is_relative_to(outer.resolve())
    except (OSError, RuntimeError, ValueError):  # a loop of links, or a name that is refused anyway
        return False


def _input_fault(folder: Path) -> str | None:
    try:
        os.scandir(folder).close()
    except OSError as error:
        return f"cannot read {folder}: {error.strerror}"
    return None


def _output_fault(folder: Path) -> str | None:
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not os.path.isdir(nearest):  # noqa: PTH112 - Path's raises where there is no permission
        return f"{nearest} is not a directory"
    return None if os.access(nearest, os.W_OK | os.X_OK) else f"cannot write in {nearest}"
