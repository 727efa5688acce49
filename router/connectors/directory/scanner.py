"""Which files under a directory are new or changed, found without touching the rest."""

import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Self

import structlog

log = structlog.get_logger()

_UNFINISHED = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".lock", "~")
_CLOCK_TICK = 2.0  # the coarsest that file systems have: a change within it may leave no trace
_SWEEP_SECONDS = 2.0
_SWEEP_SHARE = 0.01  # of one core


class Stamp(NamedTuple):
    size: int
    modified_ns: int
    changed_ns: int  # unlike the other time, no program can set this one back

    @classmethod
    def of(cls, status: os.stat_result) -> Self:
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@dataclass(slots=True)
class _Listing:
    stamp: Stamp
    first_seen: float  # with this stamp
    trusted: bool = False
    files: dict[str, tuple[int, Stamp]] = field(default_factory=dict)  # with the inode
    folders: list[str] = field(default_factory=list)


class Scanner:
    """A scan lists only the folders that changed. Now and then a sweep looks at every file,
    because writing to a file does not change its folder."""

    def __init__(self, root: Path, ignored: set[Path]) -> None:
        self._root = os.fspath(root)
        self._ignored = {os.path.relpath(path, root) for path in ignored}
        self._listings: dict[str, _Listing] = {}
        self._next_sweep = 0.0
        self.unlistable: set[str] = set()

    def changes(self) -> dict[str, Stamp]:
        """By path from the root. Raises OSError if the root itself cannot be listed."""
        sweep, spent = time.monotonic() >= self._next_sweep, time.thread_time()
        changed: dict[str, Stamp] = {}
        listings, unlistable, waiting = {}, set(), [""]
        while waiting:
            folder = waiting.pop()
            try:
                listings[folder] = self._listing(folder, sweep, changed)
                waiting += listings[folder].folders
            except OSError as error:
                if not folder:
                    raise
                if isinstance(error, FileNotFoundError | NotADirectoryError):
                    continue
                if folder not in self.unlistable:
                    log.error("cannot list a folder", folder=folder, cause=error.strerror)
                unlistable.add(folder)
        self._listings, self.unlistable = listings, unlistable
        if sweep:
            rest = max(_SWEEP_SECONDS, (time.thread_time() - spent) / _SWEEP_SHARE)
            self._next_sweep = time.monotonic() + rest
        return changed

    def paths(self) -> list[str]:
        return [path for listing in self._listings.values() for path in listing.files]

    def _listing(self, folder: str, sweep: bool, changed: dict[str, Stamp]) -> _Listing:
        location, now = f"{self._root}/{folder}", time.monotonic()
        stamp = Stamp.of(os.stat(location))  # noqa: PTH116 - a Path costs more than the call
        old = self._listings.get(folder) or _Listing(stamp, now)
        if old.trusted and old.stamp == stamp and not sweep:
            return old
        new = _Listing(stamp, old.first_seen if old.stamp == stamp else now)
        new.trusted = now - new.first_seen > _CLOCK_TICK
        for entry in _entries(location):
            path = folder + entry.name
            known = old.files.get(path)
            if path in self._ignored:
                continue
            if known and not sweep and known[0] == entry.inode():
                new.files[path] = known
            elif entry.is_dir(follow_symlinks=False):
                new.folders.append(f"{path}/")
            elif current := _stamp_of_file(entry):
                new.files[path] = entry.inode(), current
                if not known or known[1] != current:
                    changed[path] = current
        return new


def _entries(location: str) -> list[os.DirEntry[str]]:
    with os.scandir(location) as listing:
        entries = {
            entry.name: entry
            for entry in listing
            if not entry.name.startswith(".") and not entry.name.lower().endswith(_UNFINISHED)
        }
    if all(name in entries and entries[name].is_dir() for name in ("cur", "new", "tmp")):
        # A Maildir: tmp holds deliveries in progress, and the loose files are the server's own.
        return [entry for name, entry in entries.items() if name != "tmp" and entry.is_dir()]
    return list(entries.values())


def _stamp_of_file(entry: os.DirEntry[str]) -> Stamp | None:
    try:
        return Stamp.of(entry.stat()) if entry.is_file() else None
    except PermissionError:
        return Stamp(0, 0, 0)  # reading it will fail too, and say why
    except OSError:  # it has gone, or is a loop of links
        return None
