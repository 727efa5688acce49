"""The files under a path, whether it is a folder, an archive or one file."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO

from router.errors import RouterError
from router.pipeline.read.containers import packed

Parts = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class File:
    name: str  # as a person would look for it
    parts: Parts  # its path below the root
    open_stored: Callable[[], IO[bytes]]

    @property
    def basename(self) -> str:
        """Without the suffix of any compression."""
        return packed.SUFFIX.sub("", self.parts[-1])

    @property
    def suffix(self) -> str:
        return Path(self.basename).suffix.lower()

    def open(self) -> IO[bytes]:
        return packed.decompressed(self.open_stored(), self.name)

    def read(self, size: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(size)


@dataclass(slots=True)
class Tree:
    root: str  # the name of the folder or archive; empty for a lone file
    files: list[File] = field(default_factory=list)  # sorted by path
    folders: set[Parts] = field(default_factory=set)  # empty ones too


@contextmanager
def tree_at(path: str | Path) -> Iterator[Tree]:
    """Its files can be opened, as often as needed, until the block ends. `-` is standard input."""
    name, path = str(path), Path(path)
    if name == "-":
        file = file_of(sys.stdin.buffer.read(), "standard input")
    elif not name or not path.exists():
        raise RouterError(f"{name}: no such file or folder")
    elif path.is_dir():
        yield folder_tree(path)
        return
    elif path.is_file():
        file = file_at(path, (path.name,))
    else:  # a pipe can be read only once
        file = file_of(path.read_bytes(), name)
    with tree_in(file) as tree:
        yield tree


def file_at(path: Path, parts: Parts) -> File:
    return File(str(path), parts, lambda: path.open("rb"))


def file_of(data: bytes, name: str) -> File:
    return File(name, (Path(name).name,), partial(io.BytesIO, data))


@contextmanager
def tree_in(file: File) -> Iterator[Tree]:
    """The members of an archive, or else the file alone."""
    with naming_damage(file):
        stream = file.open()
    with stream:
        with naming_damage(file):
            members = packed.members(stream, file.name)
        yield Tree("", [file]) if members is None else _archive_tree(file, members)


@contextmanager
def naming_damage(file: File) -> Iterator[None]:
    try:
        yield
    except packed.DAMAGE as error:
        cause = getattr(error, "strerror", None) or error
        raise RouterError(f"{file.name}: cannot be read: {cause}") from error


def folder_tree(root: Path) -> Tree:
    tree = Tree(Path(os.path.abspath(root)).name or "/")  # noqa: PTH100 - a link keeps its name
    _walk(tree, root, (), frozenset())
    return tree


def _walk(tree: Tree, folder: Path, above: Parts, ancestors: frozenset[Path]) -> None:
    if (real := folder.resolve()) in ancestors:  # a link that leads back up
        return
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        parts = (*above, path.name)
        if path.is_dir():
            tree.folders.add(parts)
            if path.name != "lost+found":  # only root may list it
                _walk(tree, path, parts, ancestors | {real})
        elif path.is_file() or not path.exists():  # a dead link is reported when it is opened
            tree.files.append(file_at(path, parts))


def _archive_tree(archive: File, members: list[packed.Member]) -> Tree:
    tree, files = Tree(archive.basename or "archive"), {}
    for member in members:
        parts = tuple(part for part in member.path.split("/") if part not in ("", ".", ".."))
        depth = len(parts) - (member.open is not None)
        tree.folders.update(parts[: n + 1] for n in range(depth))
        if member.open and parts:
            files[parts] = File("/".join((archive.name, *parts)), parts, member.open)
    tree.files = [files[parts] for parts in sorted(files)]
    return tree
