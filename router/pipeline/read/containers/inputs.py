"""The raw messages in a file, a folder or standard input."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from router.errors import RouterError
from router.pipeline.read.containers import packed
from router.pipeline.read.containers.clutter import Clutter
from router.pipeline.read.containers.cutting import Comment, cut
from router.pipeline.read.containers.files import (
    File,
    Tree,
    file_at,
    file_of,
    folder_tree,
    naming_damage,
    tree_in,
)


def raw_messages(path: str | Path, *, comments: bool = False) -> Iterator[bytes]:
    """In order. JSON Lines and mbox files are streamed; `-` is standard input.

    With `comments`, each comment line of JSON Lines is given too, as a `Comment`.
    """
    return _kept(_at(path), comments)


def messages_in(data: bytes, name: str, *, comments: bool = False) -> Iterator[bytes]:
    """What `raw_messages` would give for a file of this name and content."""
    return _kept(_in_file(file_of(data, name)), comments)


def _kept(pieces: Iterator[bytes], comments: bool) -> Iterator[bytes]:
    return (piece for piece in pieces if comments or not isinstance(piece, Comment))


def _at(path: str | Path) -> Iterator[bytes]:
    name, path = str(path), Path(path)
    if name == "-":
        yield from cut(sys.stdin.buffer, "standard input")
    elif not name or not path.exists():
        raise RouterError(f"{name}: no such file or folder")
    elif path.is_dir():
        for file in _without_clutter(folder_tree(path)):
            yield from _in_file(file)
    else:
        yield from _in_file(file_at(path, (path.name,)))


def _in_file(file: File) -> Iterator[bytes]:
    with ExitStack() as stack:
        if packed.SUFFIX.search(file.name) and (members := _unpacked(file, stack)):
            for member in members:
                yield from _in_member(member)
        else:
            yield from cut(stack.enter_context(file.open_stored()), file.name)


def _unpacked(file: File, stack: ExitStack) -> list[File]:
    """Empty if the file is damaged, so that it goes on whole and gets a decision that says so."""
    try:
        tree = stack.enter_context(tree_in(file))
        members = _without_clutter(tree) if tree.root else tree.files
        for member in members:
            with naming_damage(member), member.open() as stream:
                while stream.read(1 << 20):  # a checksum is only checked at the end
                    pass
    except RouterError:
        return []
    return members


def _in_member(member: File) -> Iterator[bytes]:
    with member.open() as stream:
        yield from cut(stream, member.basename)


def _without_clutter(tree: Tree) -> list[File]:
    clutter = Clutter(tree)
    return [file for file in tree.files if not clutter.reason(file.parts)]
