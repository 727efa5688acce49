"""The files under a path, whether it is a folder, an archive or one file."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import tarfile
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

from router.errors import RouterError

SUFFIX = re.compile(r"(?:\.tar)?\.(?:gz|bz2|xz)$|\.(?:zip|tar|tgz|tbz2|txz)$", re.IGNORECASE)
JSON_LINES = (".jsonl", ".ndjson")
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


Parts = tuple[str, ...]
Opener = Callable[[], IO[bytes]]


@dataclass(frozen=True, slots=True)
class File:
    name: str  # as a person would look for it
    parts: Parts  # its path below the root
    open_stored: Opener

    @property
    def basename(self) -> str:
        """Without the suffix of any compression."""
        return SUFFIX.sub("", self.parts[-1])

    @property
    def suffix(self) -> str:
        return Path(self.basename).suffix.lower()

    def open(self) -> IO[bytes]:
        return _decompressed(self.open_stored(), self.name)

    def read(self, size: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(size)


@dataclass(slots=True)
class Tree:
    root: str  # the name of the folder or archive; empty for a lone file
    files: list[File] = field(default_factory=list)  # sorted by path
    folders: set[Parts] = field(default_factory=set)  # empty ones too


def _decompressed(stream: IO[bytes], name: str) -> IO[bytes]:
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
                _check_growth(name, stream.tell(), content.tell())
    except BaseException:
        content.close()
        raise
    content.seek(0)
    return content


def _members(stream: IO[bytes], name: str) -> dict[str, Opener | None] | None:
    """By path, what a tar or zip archive holds. A folder has no opener. Nothing goes to disk."""
    start = _peek(stream, 262)
    if start[257:] == b"ustar":
        tar = tarfile.TarFile(fileobj=stream)
        usable = (it for it in tar if it.isdir() or it.isfile() or it.islnk() or it.issym())
        return {it.name: None if it.isdir() else partial(_tar_open, tar, it) for it in usable}
    if not start.startswith(b"PK\x03\x04"):
        return None
    archive = zipfile.ZipFile(stream)
    if _OFFICE_MEMBERS.intersection(archive.namelist()):
        return None
    entries = archive.infolist()
    if any(entry.flag_bits & _ZIP_ENCRYPTED for entry in entries):
        raise RouterError(f"{name}: is encrypted; unpack it first")
    _check_growth(name, stream.seek(0, os.SEEK_END), sum(entry.file_size for entry in entries))
    return {_zip_path(it): None if it.is_dir() else partial(archive.open, it) for it in entries}


def _tar_open(archive: tarfile.TarFile, entry: tarfile.TarInfo) -> IO[bytes]:
    with suppress(KeyError, RecursionError):
        if stream := archive.extractfile(entry):
            return stream
    raise OSError("links to no file in the archive")


def _zip_path(entry: zipfile.ZipInfo) -> str:
    """Many programs write UTF-8 or their own code page and do not say so."""
    path = entry.filename.replace("\\", "/")
    return path if entry.flag_bits & _ZIP_UTF8 else os.fsdecode(path.encode("cp437", "replace"))


def _check_growth(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(_IN_MEMORY, packed * _MAX_GROWTH):
        raise RouterError(f"{name}: unpacks to over {_MAX_GROWTH} times its size; unpack it first")


def _peek(stream: IO[bytes], size: int) -> bytes:
    start = stream.read(size)
    stream.seek(0)
    return start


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
        file = file_at(path)
    else:  # a pipe can be read only once
        file = file_of(path.read_bytes(), name)
    with tree_in(file) as tree:
        yield tree


def file_at(path: Path, folders: Parts = ()) -> File:
    return File(str(path), (*folders, path.name), lambda: path.open("rb"))


def file_of(data: bytes, name: str) -> File:
    return File(name, (Path(name).name,), partial(io.BytesIO, data))


@contextmanager
def tree_in(file: File) -> Iterator[Tree]:
    """The members of an archive, or else the file alone."""
    with naming_damage(file):
        stream = file.open()
    with stream:
        with naming_damage(file):
            members = _members(stream, file.name)
        yield Tree("", [file]) if members is None else _archive_tree(file, members)


@contextmanager
def naming_damage(file: File) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, NotImplementedError) as error:  # a kind of zip that Python cannot unpack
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
            tree.files.append(file_at(path, above))


def _archive_tree(archive: File, members: dict[str, Opener | None]) -> Tree:
    tree, files = Tree(archive.basename or "archive"), {}
    for path, opener in members.items():
        parts = tuple(part for part in path.split("/") if part not in ("", ".", ".."))
        tree.folders.update(parts[: n + 1] for n in range(len(parts) - bool(opener)))
        if opener and parts:
            files[parts] = File("/".join((archive.name, *parts)), parts, opener)
    tree.files = [files[parts] for parts in sorted(files)]
    return tree


MAILDIR_BOXES = frozenset({"cur", "new", "tmp"})

_INDEX = re.compile(
    r".*\.(?:msf|plist|sqlite(?:-\w+)?|db|idx|cmeta|emlxpart|wdseml|ibex\.index(?:\.data)?)"
    r"|dovecot[-.](?:index|uid|key|list|mailbox|acl|sieve|svbin).*|courierimap\w+"
    r"|maildirfolder|maildirsize|table_of_contents|archive_browser\.html|desktop\.ini|Icon\r"
    r"|(?:msgFilterRules|popstate|rules)\.dat|(?:filter|junk)log\.html|feed(?:s|items)\.json|cmds",
    re.IGNORECASE,
)
_TEMPORARY = re.compile(r".*(?:~|\.(?:bak|swp|tmp|lock|part|crdownload))|~\$.*|#.*#", re.IGNORECASE)
_NOTES = re.compile(r"(?i:readme|(?:readme|licen[sc]e)\.(?:md|rst)|readme\.txt)|LICEN[SC]E(\.txt)?")
_SYSTEM_FOLDER = re.compile(r"__MACOSX|__pycache__|@eaDir|\$RECYCLE\.BIN|.*\.mozmsgs|User Settings")


class Clutter:
    def __init__(self, tree: Tree) -> None:
        self.maildirs = _maildirs(tree)
        self._indexes = {file.parts for file in tree.files if file.suffix == ".msf"}
        self._in_bundle = tree.root.lower().endswith(".mbox")

    def reason(self, parts: Parts) -> str | None:
        """Why the file at this path is no message; None if it may be one."""
        folders, name = parts[:-1], parts[-1]
        if name.startswith(".") or any(self._hides(folders[: n + 1]) for n in range(len(folders))):
            return "hidden files"
        if folders and folders[:-1] in self.maildirs and folders[-1] in MAILDIR_BOXES:
            return "temporary files" if folders[-1] == "tmp" else None
        if _INDEX.fullmatch(name) or folders in self.maildirs:
            return "index files"
        if _TEMPORARY.fullmatch(name):
            return "temporary files"
        if _NOTES.fullmatch(name):
            return "read-me and licence files"
        if "Attachments" in folders and (self._in_bundle or any(map(is_bundle, folders))):
            return "attachments"
        return None

    def is_thunderbird_mailbox(self, parts: Parts) -> bool:
        in_subfolder = len(parts) > 1 and parts[-2].endswith(".sbd")
        return in_subfolder or (*parts[:-1], f"{parts[-1]}.msf") in self._indexes

    def _hides(self, folder: Parts) -> bool:
        if folder[-1].startswith("."):
            return folder not in self.maildirs  # Maildir++ starts each folder with a dot
        return _SYSTEM_FOLDER.fullmatch(folder[-1]) is not None


def is_bundle(folder: str) -> bool:
    """Apple Mail keeps each mailbox in a folder of this name."""
    return folder.lower().endswith((".mbox", ".imapmbox"))


def _maildirs(tree: Tree) -> set[Parts]:
    """A topic may be called `new`, and a copy of a Maildir may have lost its empty folders."""
    children = defaultdict(set)
    for folder in tree.folders:
        if not folder[-1].startswith("."):
            children[folder[:-1]].add(folder[-1])
    return {
        folder
        for folder, names in children.items()
        if "cur" in names or names >= {"new", "tmp"} or names == {"new"}
    }
