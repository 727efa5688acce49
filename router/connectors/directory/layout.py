"""What stored messages are called, and how to find one again from its decision."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_MAIL = re.compile(rb"From \S+ |[!-9;-~]+:.*\n(?:[ \t].*\n)*[!-9;-~]+:")
_SUFFIXES = {b"{": ".json", b"<": ".xml"}


def file_name(message_id: str | None, content: bytes) -> str:
    """The same message always gets the same name, so writing it twice leaves one file."""
    start = content[:2048].removeprefix(b"\xef\xbb\xbf").lstrip()
    suffix = _SUFFIXES.get(start[:1]) or (".eml" if _MAIL.match(start) else ".txt")
    digest = hashlib.sha256(content).hexdigest()
    return (
        digest[:32] + suffix if message_id is None else f"{_stem(message_id)}.{digest[:16]}{suffix}"
    )


def find_stored(root: Path, message_ids: Iterable[str]) -> dict[str, Path]:
    """The newest file for each id that has one."""
    return dict(all_stored(root, message_ids))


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
