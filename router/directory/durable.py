"""Writing that survives a kill or a power cut, and leaves nothing half done on a full disk."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

PARTIAL_SUFFIX = ".router-part"
_SYNC_THREADS = 16  # a file system commits the syncs that wait together in one go
_TAIL_BYTES = 1 << 16


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync(folder.parent)


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Each file appears whole or not at all, and all are on disk when this returns."""
    folders = {path.parent for path in contents}
    partials = {path: path.with_name(f".{path.name}{PARTIAL_SUFFIX}") for path in contents}
    try:
        for folder in folders:
            make_folder(folder)
        for path, content in contents.items():
            partials[path].write_bytes(content)
        with ThreadPoolExecutor(_SYNC_THREADS) as pool:
            list(pool.map(sync, partials.values()))
            for path, partial in partials.items():
                partial.replace(path)
            list(pool.map(sync, folders))
    except OSError:
        for partial in partials.values():
            with suppress(OSError):
                partial.unlink()
        raise


def append_lines(path: Path, lines: bytes) -> None:
    """All the lines, or none. The caller keeps other writers out."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
    try:
        end = _drop_torn_line(descriptor)
        try:
            rest = memoryview(lines)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
            os.fsync(descriptor)
        except OSError:
            os.ftruncate(descriptor, end)
            raise
    finally:
        os.close(descriptor)
    if end == 0:
        sync(path.parent)


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _drop_torn_line(descriptor: int) -> int:
    """Cut off what a killed writer left after the last line end, and return the size."""
    size = end = os.fstat(descriptor).st_size
    while end:
        start = max(0, end - _TAIL_BYTES)
        end = start + os.pread(descriptor, end - start, start).rfind(b"\n") + 1
        if end > start:
            break
    if end < size:
        os.ftruncate(descriptor, end)
    return end
