"""The files under a path, whether it is a folder, an archive or one file."""

import gzip
import tarfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from router.errors import RouterError


@dataclass(frozen=True)
class File:
    name: str
    parts: tuple[str, ...]
    read: Callable[[], bytes]


def files(path: Path) -> list[File]:
    if not path.exists():
        raise RouterError(f"{path}: no such file or folder")
    if path.is_dir():
        found = sorted(p for p in path.rglob("*") if p.is_file())
        return [File(str(p), p.relative_to(path).parts, p.read_bytes) for p in found]
    if path.name.endswith((".tar.gz", ".tgz")):
        with tarfile.open(path) as archive:
            held = {m.name: f.read() for m in archive if (f := archive.extractfile(m))}
        return [File(n, Path(n).parts, held[n].__bytes__) for n in sorted(held)]
    if path.suffix == ".gz":
        return [File(str(path), (path.stem,), lambda: gzip.decompress(path.read_bytes()))]
    return [File(str(path), (path.name,), path.read_bytes)]
