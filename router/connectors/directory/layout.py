"""What stored messages are called, who may read them, and how to find one again."""

import hashlib
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

from router.pipeline.envelope import Envelope
from router.pipeline.route.table import Naming, with_hash
from router.storage.atomic import make_folder, private_mode

# How a label is spelled as a folder. Users depend on every spelling here.

DECISIONS_FILE = "decisions.jsonl"
_FOLDER_BYTES = 255
_NOT_IN_FOLDER = re.compile(
    r'[/\\:*?"<>|\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+'
)


def is_folder_name(name: str) -> bool:
    return (
        not _NOT_IN_FOLDER.search(name)
        and name == name.strip(" .")
        and 0 < len(name.encode()) <= _FOLDER_BYTES
        and name.casefold() != DECISIONS_FILE
    )


def folder_name(label: str, room: int = _FOLDER_BYTES) -> str:
    plain = label.replace("/", ".")
    if is_folder_name(plain) and len(plain.encode()) <= room:
        return plain
    return with_hash(_NOT_IN_FOLDER.sub("-", label).strip(" .-"), label, room)


FOLDERS = Naming(
    _FOLDER_BYTES,
    folder_name,
    is_legal=lambda name: all(map(is_folder_name, name.split("/"))),
    identity=lambda name: unicodedata.normalize("NFD", name).casefold(),
    judge="some file systems",
    rules='a folder is inside the output, has none of \\:*?"<>| and no dot or space at either end',
)

_MAIL = re.compile(rb"From \S+ |[!-9;-~]+:.*\n(?:[ \t].*\n)*[!-9;-~]+:")
_SUFFIXES = {b"{": ".json", b"<": ".xml"}


def file_name(message_id: str | None, content: bytes) -> str:
    """The same message always gets the same name, so writing it twice leaves one file."""
    start = content[:2048].removeprefix(b"\xef\xbb\xbf").lstrip()
    suffix = _SUFFIXES.get(start[:1]) or (".eml" if _MAIL.match(start) else ".txt")
    digest = hashlib.sha256(content).hexdigest()
    stem = digest[:32] if message_id is None else f"{_stem(message_id)}.{digest[:16]}"
    return stem + suffix


class Access(NamedTuple):
    mode: int
    group: int

    @classmethod
    def of(cls, path: Path) -> Self:
        status = path.stat()
        return cls(status.st_mode, status.st_gid)


class FileEnvelope(Envelope, gc=False):
    access: Access | None = None  # to the file that it came from


def access_to(envelope: Envelope) -> Access | None:
    return envelope.access if isinstance(envelope, FileEnvelope) else None


def copy_mode(folder: Path, originals: Iterable[Access | None]) -> int:
    """For a file in `folder`, which is made if need be. It is never more open than an original."""
    make_folder(folder)
    mode, group = private_mode(folder), folder.stat().st_gid
    for original in filter(None, originals):
        # If the original has another group, the folder's group gets only what others had.
        mode &= 0o600 | (original.mode if original.group == group else original.mode << 3)
    return mode


def all_stored(root: Path, message_ids: Iterable[str]) -> list[tuple[str, Path]]:
    """Each file with its id, oldest first. It lists every folder, so ask for many at once."""
    wanted = {_stem(message_id): message_id for message_id in message_ids}
    found = [
        (entry.stat().st_mtime_ns, message_id, entry.path)
        for entry in stored_files(root)
        if (message_id := wanted.get(entry.name.partition(".")[0])) is not None
    ]
    return [(message_id, Path(path)) for _, message_id, path in sorted(found)]


def stored_files(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                yield entry
            elif os.access(entry, os.R_OK | os.X_OK):  # lost+found is not
                yield from stored_files(entry.path)


def _stem(message_id: str) -> str:
    readable = "-".join(re.findall("[A-Za-z0-9]+", message_id[:200]))[:60].rstrip("-")
    mark = hashlib.sha256(message_id.encode(errors="surrogatepass")).hexdigest()[:8]
    return f"{readable}-{mark}" if readable else mark
