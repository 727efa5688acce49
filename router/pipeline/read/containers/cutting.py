"""Cuts files, folders and standard input into raw messages. Feeds are cut later, by `split`."""

import codecs
import io
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO

import msgspec

from router.errors import RouterError
from router.pipeline.read.containers import files, mailboxes, record_files, tables
from router.pipeline.read.containers import lines as fasttext
from router.pipeline.read.containers.files import Clutter, File, Tree, naming_damage
from router.pipeline.read.containers.lines import JSON_LINES, needs_recoding, recoded, text_of
from router.pipeline.read.json import parsing as json_values
from router.pipeline.read.json.parsing import has_too_many_values
from router.pipeline.read.limits import MAX_BYTES, MAX_ITEMS
from router.storage.text import wide_codec

_RECORD = "a record"  # stands for the name of a file
_COMMENT_MARKS = tuple(mark.encode() for mark in json_values.COMMENT_MARKS)
_START_BYTES = 16384
_MAX_NESTING = 3
_JSON_OPENING = re.compile(rb'\{|\[\s*+(?:[{"\[\]]|$)')
_SECOND_VALUE = re.compile(rb"\}\s*+(?:[^\s,\]}]|,\s*+(?<=\n)\{)")
_CONTAINER_START = re.compile(
    rb"\s*+(?:[\[{#`/]|__label__)|[\xef\xfe\xff]|.?\0.\0|PK\x03\x04|" + record_files.MAGIC.pattern
)


class Comment(bytes):
    """A comment or a code fence among JSON Lines. It is not a message."""


def may_hold_several(raw: bytes) -> bool:
    """A quick test, which spares ordinary mail and JSON the cost of `cut`."""
    if raw.startswith(b"{"):
        return _SECOND_VALUE.search(raw) is not None
    if raw.startswith(b"From ") and b"\nFrom " in raw:
        return True
    return _CONTAINER_START.match(raw) is not None or tables.may_be_table(raw)


def messages_of(raw: bytes, depth: int = 0) -> list[bytes]:
    """The messages in a record, as for a file with no name. Never raises, and is never empty."""
    if depth > _MAX_NESTING or len(raw) > MAX_BYTES or not may_hold_several(raw):
        return [raw]
    is_json = _JSON_OPENING.match(raw[:_START_BYTES].lstrip())
    if is_json and has_too_many_values(raw):
        return [raw]  # the reader refuses it
    try:
        pieces = list(islice(cut(io.BytesIO(raw), _RECORD), MAX_ITEMS + 1))
    except Exception:  # it goes on whole, and the reader says what it makes of it
        return [raw]
    if not 0 < len(pieces) <= MAX_ITEMS or (len(pieces) == 1 and pieces[0] in raw):
        return [raw]
    if raw.startswith(b"{") and 2 * sum(it.startswith(b"{") for it in pieces) <= len(pieces):
        return [raw]  # text that opens by quoting JSON
    # A file's pieces are records too, so what lies in a piece must be cut either way.
    return [message for piece in pieces for message in messages_of(piece, depth + 1)]


def cut(stream: IO[bytes], name: str, comments: bool = False) -> Iterator[bytes]:
    """Anything that holds one message keeps its bytes. A broken table raises `RouterError`."""
    start = stream.readline()
    while start.isspace() and len(start) < 1024 and (line := stream.readline()):
        start += line
    opening = start.removeprefix(codecs.BOM_UTF8).lstrip()
    if start.startswith(b"\0") and not name.lower().endswith(JSON_LINES):
        data = start + stream.read()  # a record framed for a schema registry, or else UTF-16
        return iter(_in_whole(data, name, comments) if wide_codec(data) else [data])
    if not needs_recoding(opening):
        if _is_object(opening):
            return _json_lines(chain([opening], stream), comments)
        if opening.startswith(b"From ") and mailboxes.is_mbox(start := start + stream.readline()):
            return _mails(chain(io.BytesIO(start), stream))
    return iter(_in_whole(start + stream.read(), name, comments))


def _in_whole(data: bytes, name: str, comments: bool) -> Iterable[bytes]:
    if record_files.MAGIC.match(data):
        return record_files.records(data, name)
    content = recoded(data).lstrip()
    if mailboxes.is_mbox(content[:4096]):
        return _mails(io.BytesIO(content))
    opening = json_values.without_leading_comments(content).partition(b"\n")[0]
    is_named_lines = name.lower().endswith(JSON_LINES)
    if _JSON_OPENING.match(opening) and not (is_named_lines and _is_object(opening)):
        text = text_of(content, name)
        with suppress(json.JSONDecodeError):
            count = sum(1 for _ in json_values.values(text))  # a list would take 60 times the size
            is_one = opening.startswith(b"{") and count == 1
            return [data] if is_one else map(_element, json_values.values(text))
    if content and (is_named_lines or _mostly_objects(opening, content)):
        return _json_lines(io.BytesIO(content), comments)
    if content and tables.is_table(data, name, needs_proof=name == _RECORD):
        found = tables.read_tables(data, name)
        return (msgspec.json.encode(each.record(row)) for each in found for row in each.rows)
    if fasttext.is_fasttext(content[:_START_BYTES]):
        lines = fasttext.labelled_lines(text_of(data, name))
        return (msgspec.json.encode({"body": text}) for text, _ in lines)
    return [mailboxes.emlx_parts(data)[0]]


def _is_object(line: bytes) -> bool:
    """One that is too large to decode passes, for the reader to refuse."""
    is_too_large = line.lstrip().startswith(b"{") and has_too_many_values(line)
    return is_too_large or json_values.is_object(line)


def _is_filler(line: bytes) -> bool:
    bare = line.removeprefix(codecs.BOM_UTF8).lstrip()
    return not bare or bare.startswith(_COMMENT_MARKS)


def _element(value: json_values.Value) -> bytes:
    text = value.parsed if isinstance(value.parsed, str) else value.source
    return text.encode(errors="replace")


def _mostly_objects(opening: bytes, content: bytes) -> bool:
    """JSON Lines whose first line is broken. A mail that quotes JSON does not start with it."""
    if not opening.startswith(b"{"):
        return False
    lines = list(islice((line for line in io.BytesIO(content) if not _is_filler(line)), 20))
    objects = sum(map(_is_object, lines))
    # Markdown that quotes one object starts with what looks like a comment.
    return 2 * objects >= len(lines) and (objects > 1 or content.startswith(b"{"))


def _json_lines(lines: Iterable[bytes], comments: bool) -> Iterator[bytes]:
    for line in lines:
        line = line.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
        if line.startswith(b"{"):
            yield line
        elif line.strip(b" \t\x1a") and (comments or not _is_filler(line)):
            yield Comment(line) if _is_filler(line) else line


def _mails(lines: Iterable[bytes]) -> Iterator[bytes]:
    entries = mailboxes.entries(lines)
    first = list(islice(entries, 2))
    # A lone mail keeps its bytes: delivery agents add a From line without quoting anything.
    yield from first if len(first) == 1 else map(mailboxes.mail_in, chain(first, entries))


def raw_messages(path: str | Path, *, comments: bool = False) -> Iterator[bytes]:
    """In order. JSON Lines and mbox files are streamed; `-` is standard input.

    With `comments`, each comment line of JSON Lines is given too, as a `Comment`.
    """
    name, path = str(path), Path(path)
    if name == "-":
        yield from cut(sys.stdin.buffer, "standard input", comments)
        return
    if not name or not path.exists():
        raise RouterError(f"{name}: no such file or folder")
    found = files.folder_tree(path) if path.is_dir() else Tree("", [files.file_at(path)])
    for file in _without_clutter(found):
        yield from _in_file(file, comments)


def messages_in(data: bytes, name: str, *, comments: bool = False) -> Iterator[bytes]:
    """What `raw_messages` would give for a file of this name and content."""
    return _in_file(files.file_of(data, name), comments)


def _in_file(file: File, comments: bool) -> Iterator[bytes]:
    with ExitStack() as stack:
        members = _unpacked(file, stack) if files.SUFFIX.search(file.name) else []
        for member in members:
            with member.open() as stream:
                yield from cut(stream, member.basename, comments)
        if not members:
            yield from cut(stack.enter_context(file.open_stored()), file.name, comments)


def _unpacked(file: File, stack: ExitStack) -> list[File]:
    """Empty if the file is damaged, so that it goes on whole and gets a decision that says so."""
    try:
        members = _without_clutter(stack.enter_context(files.tree_in(file)))
        for member in members:
            with naming_damage(member), member.open() as stream:
                while stream.read(1 << 20):  # a checksum is only checked at the end
                    pass
    except RouterError:
        return []
    return members


def _without_clutter(tree: Tree) -> list[File]:
    """A lone file was asked for, whatever its name."""
    clutter = Clutter(tree)
    return [file for file in tree.files if not (tree.root and clutter.reason(file.parts))]
