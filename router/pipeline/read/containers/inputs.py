"""The raw messages in a file, a folder or standard input. Feeds are split later."""

import codecs
import io
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import IO

from router.errors import RouterError
from router.pipeline.read.containers import json_values, mbox, packed
from router.pipeline.read.containers.clutter import Clutter
from router.pipeline.read.containers.files import (
    File,
    Tree,
    file_at,
    file_of,
    folder_tree,
    naming_damage,
    tree_in,
)
from router.pipeline.read.containers.lines import needs_recoding, recoded, text_of

_JSON_LINES = (".jsonl", ".ndjson")


def raw_messages(path: str | Path) -> Iterator[bytes]:
    """In order. JSON Lines and mbox files are streamed; `-` is standard input."""
    name, path = str(path), Path(path)
    if name == "-":
        yield from _in_stream(sys.stdin.buffer, name)
    elif not name or not path.exists():
        raise RouterError(f"{name}: no such file or folder")
    elif path.is_dir():
        for file in _without_clutter(folder_tree(path)):
            yield from _in_file(file)
    else:
        yield from _in_file(file_at(path, (path.name,)))


def messages_in(data: bytes, name: str) -> Iterator[bytes]:
    """What `raw_messages` would give for a file of this name and content."""
    return _in_file(file_of(data, name))


def _in_file(file: File) -> Iterator[bytes]:
    with ExitStack() as stack:
        if packed.SUFFIX.search(file.name) and (members := _unpacked(file, stack)):
            for member in members:
                yield from _in_member(member)
        else:
            yield from _in_stream(stack.enter_context(file.open_stored()), file.name)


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
        yield from _in_stream(stream, member.basename)


def _without_clutter(tree: Tree) -> list[File]:
    clutter = Clutter(tree)
    return [file for file in tree.files if not clutter.reason(file.parts)]


def _in_stream(stream: IO[bytes], name: str) -> Iterator[bytes]:
    start = stream.readline()
    while start.isspace() and len(start) < 1024 and (line := stream.readline()):
        start += line
    opening = start.removeprefix(codecs.BOM_UTF8).lstrip()
    if needs_recoding(opening):
        yield from _in_whole(start + stream.read(), name)
    elif json_values.is_object(opening):
        yield from _json_lines(chain([opening], stream))
    elif opening.startswith(b"From "):
        following = stream.readline()
        if mbox.is_mbox(start + following):
            yield from _mails(chain([start, following], stream))
        else:
            yield start + following + stream.read()
    else:
        yield from _in_whole(start + stream.read(), name)


def _in_whole(data: bytes, name: str) -> Iterable[bytes]:
    content = recoded(data).lstrip()
    if mbox.is_mbox(content[:4096]):
        return _mails(io.BytesIO(content))
    if content.startswith((b"{", b"[")):
        try:
            found = list(json_values.values(text_of(content)))
        except json.JSONDecodeError:
            pass
        else:
            if content.startswith(b"{") and len(found) == 1:
                return [data]
            return [_element(value) for value in found]
    if content and (name.lower().endswith(_JSON_LINES) or _mostly_objects(content)):
        return _json_lines(io.BytesIO(content))
    return [mbox.emlx_parts(data)[0]]


def _element(value: json_values.Value) -> bytes:
    text = value.parsed if isinstance(value.parsed, str) else value.source
    return text.encode(errors="replace")


def _mostly_objects(content: bytes) -> bool:
    """JSON Lines whose first line is broken. A mail that quotes JSON does not start with it."""
    if not content.startswith(b"{"):
        return False
    lines = list(islice(filter(bytes.strip, io.BytesIO(content)), 20))
    return 2 * sum(map(json_values.is_object, lines)) >= len(lines)


def _json_lines(lines: Iterable[bytes]) -> Iterator[bytes]:
    for line in lines:
        line = line.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
        if line.strip(b" \t\x1a"):
            yield line


def _mails(lines: Iterable[bytes]) -> Iterator[bytes]:
    entries = mbox.entries(lines)
    first = list(islice(entries, 2))
    # A lone mail keeps its bytes: delivery agents add a From line without quoting anything.
    yield from first if len(first) == 1 else map(mbox.mail_in, chain(first, entries))
