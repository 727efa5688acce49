"""Compressed files and archives, known by their first bytes."""

import bz2
import gzip
import lzma
import os
import re
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

from router.errors import RouterError

SUFFIX = re.compile(r"(?:\.tar)?\.(?:gz|bz2|xz)$|\.(?:zip|tar|tgz|tbz2|txz)$", re.IGNORECASE)
DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile)

_CODECS: tuple[tuple[re.Pattern[bytes], Callable[[IO[bytes]], Any]], ...] = (
    (re.compile(rb"\x1f\x8b\x08"), gzip.open),
    (re.compile(rb"BZh\d1AY&SY"), bz2.open),
    (re.compile(rb"\xfd7zXZ\0"), lzma.open),
)
_IN_MEMORY = 64 << 20
_MAX_GROWTH = 200  # text packs 3 to 10 times; far more is a bomb
_OFFICE_MEMBERS = {"[Content_Types].xml", "mimetype"}
_ZIP_ENCRYPTED, _ZIP_UTF8 = 0x1, 0x800


class Member(NamedTuple):
    path: str
    open: Callable[[], IO[bytes]] | None  # None for a folder


def decompressed(stream: IO[bytes], name: str) -> IO[bytes]:
    """A seekable stream of the content, which takes over the closing of `stream`."""
    magic = _peek(stream, 10)
    codec = next((codec for pattern, codec in _CODECS if pattern.match(magic)), None)
    if codec is None:
        return stream
    content = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 - the caller closes it
    try:
        with stream, codec(stream) as source:
            while chunk := source.read(1 << 20):
                content.write(chunk)
                check_growth(name, stream.tell(), content.tell())
    except BaseException:
        content.close()
        raise
    content.seek(0)
    return content


def members(stream: IO[bytes], name: str) -> list[Member] | None:
    """What a tar or zip archive holds; None for anything else. Nothing is extracted to disk."""
    start = _peek(stream, 262)
    if start[257:] == b"ustar":
        return list(_tar_members(tarfile.TarFile(fileobj=stream)))
    if not start.startswith(b"PK\x03\x04"):
        return None
    archive = zipfile.ZipFile(stream)
    if _OFFICE_MEMBERS.intersection(archive.namelist()):
        return None
    entries = archive.infolist()
    if any(entry.flag_bits & _ZIP_ENCRYPTED for entry in entries):
        raise RouterError(f"{name}: is encrypted; unpack it first")
    check_growth(name, stream.seek(0, os.SEEK_END), sum(entry.file_size for entry in entries))
    return [
        Member(_zip_path(entry), None if entry.is_dir() else partial(_zip_open, archive, entry))
        for entry in entries
    ]


def _tar_members(archive: tarfile.TarFile) -> Iterator[Member]:
    for entry in archive:
        if entry.isdir():
            yield Member(entry.name, None)
        elif entry.isfile() or entry.islnk() or entry.issym():
            yield Member(entry.name, partial(_tar_open, archive, entry))


def _tar_open(archive: tarfile.TarFile, entry: tarfile.TarInfo) -> IO[bytes]:
    try:
        stream = archive.extractfile(entry)
    except (KeyError, RecursionError):
        stream = None
    if stream is None:
        raise OSError("links to no file in the archive")
    return stream


def _zip_open(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes]:
    try:
        return archive.open(entry)
    except NotImplementedError as error:
        raise OSError(str(error)) from error


def _zip_path(entry: zipfile.ZipInfo) -> str:
    """Many programs write UTF-8 or their own code page and do not say so."""
    path = entry.filename.replace("\\", "/")
    return path if entry.flag_bits & _ZIP_UTF8 else os.fsdecode(path.encode("cp437", "replace"))


def check_growth(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(_IN_MEMORY, packed * _MAX_GROWTH):
        raise RouterError(f"{name}: unpacks to over {_MAX_GROWTH} times its size; unpack it first")


def _peek(stream: IO[bytes], size: int) -> bytes:
    start = stream.read(size)
    stream.seek(0)
    return start
