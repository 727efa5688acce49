"""Writing that survives a kill or a power cut, and leaves nothing half done on a full disk.

Files hold users' text, so they are private from their creation.
"""

# For each message, Path objects would cost as much as the writing.
# ruff: noqa: PTH105, PTH108, PTH116, PTH118, PTH120

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

PARTIAL_SUFFIX = ".router-part"
PUBLIC = 0o666  # the mode for a file that holds no message, which leaves it to the umask
_SYNC_THREADS = 16
_TAIL_BYTES = 1 << 16

FileVersion = tuple[int, int, int, int] | None


def file_version(path: Path) -> FileVersion:
    """It changes when the file does, or when a symbolic link is swapped. None if there is none."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def private_mode(folder: Path | str) -> int:
    """For the owner alone, unless the folder is shared with its group by the setgid bit."""
    return 0o660 if os.stat(folder).st_mode & stat.S_ISGID else 0o600


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync([folder.parent])


def write_files(
    contents: Mapping[Path, bytes] | Mapping[str, bytes], mode: int | None = None
) -> None:
    """Each file appears whole or not at all, and all are on disk when this returns."""
    paths = [os.fspath(path) for path in contents]
    located = [os.path.split(path) for path in paths]
    folders = list({folder or "." for folder, _ in located})
    partials = [os.path.join(folder, f".{name}{PARTIAL_SUFFIX}") for folder, name in located]
    try:
        for folder in folders:
            make_folder(Path(folder))
        for partial, content in zip(partials, contents.values(), strict=True):
            with suppress(FileNotFoundError):
                os.unlink(partial)  # what a killed writer left would keep its own mode
            with opened(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode) as descriptor:
                _write_all(descriptor, content)
        _sync_together(partials)
        for partial, path in zip(partials, paths, strict=True):
            os.replace(partial, path)
        _sync_together(folders)
    except OSError:
        for partial in partials:
            with suppress(OSError):
                os.unlink(partial)
        raise


def append_lines(path: Path, lines: bytes) -> None:
    """All the lines, or none. The caller keeps other writers out."""
    with opened(path, os.O_RDWR | os.O_CREAT | os.O_APPEND) as descriptor:
        end = _drop_torn_line(descriptor)
        try:
            _write_all(descriptor, lines)
            os.fsync(descriptor)
        except OSError:
            os.ftruncate(descriptor, end)
            raise
    if end == 0:
        _sync([path.parent])


@contextmanager
def opened(path: Path | str, flags: int = os.O_RDONLY, mode: int | None = None) -> Iterator[int]:
    if mode is None:
        mode = private_mode(os.path.dirname(path) or ".") if flags & os.O_CREAT else 0
    descriptor = os.open(path, flags, mode)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _write_all(descriptor: int, content: bytes) -> None:
    rest = memoryview(content)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def _sync(paths: Iterable[Path | str]) -> None:
    for path in paths:
        with opened(path) as descriptor:
            os.fsync(descriptor)


def _sync_together(paths: list[str]) -> None:
    """A file system commits the syncs that are waiting at one time in one go."""
    with ThreadPoolExecutor(_SYNC_THREADS) as pool:
        shares = (paths[first::_SYNC_THREADS] for first in range(_SYNC_THREADS))
        list(pool.map(_sync, filter(None, shares)))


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
