"""The model file, and beside it the one that it replaced."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from router.errors import RouterError
from router.model import store
from router.model.contents import StoredModel
from router.storage.atomic import make_folder, opened, write_files


def previous(path: Path) -> Path:
    return path.with_name(f"{path.name}.previous")


def install(model: StoredModel, path: Path) -> str:
    """Returns its id. At every moment `path` is a whole model, the old one or the new."""
    with _in_turn(path):
        if path.exists():
            write_files({previous(path): path.read_bytes()})
        return store.save(model, path)


def roll_back(path: Path) -> str:
    """The two change places, so a second rollback undoes the first. Returns the id now in use."""
    kept = previous(path)
    if not kept.exists():
        raise RouterError(f"there is no {kept} to go back to: only `router learn` keeps one")
    with _in_turn(path):
        model_id = store.load(kept).id
        replaced = {kept: path.read_bytes()} if path.exists() else {}
        write_files({path: kept.read_bytes(), **replaced})
    return model_id


@contextmanager
def _in_turn(path: Path) -> Iterator[None]:
    try:
        make_folder(path.parent)
        with opened(path.parent) as folder:
            with suppress(OSError):  # NFS cannot lock a directory
                fcntl.flock(folder, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise RouterError(f"cannot replace the model {path}: {error.strerror}") from error
