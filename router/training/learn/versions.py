"""The model file, and beside it the one that it replaced and the one that waits for approval."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from router.errors import RouterError
from router.model import store
from router.model.contents import StoredModel
from router.storage.atomic import make_folder, opened, write_files

VERSION = 1
_MODELS_KEPT = 50


class History(msgspec.Struct, kw_only=True):
    version: int = VERSION
    # By model id: the most by which it or a forerunner led the model without corrections, in
    # held-out micro-F1. A lead stays comparable when the training data grows; a score does not.
    best_leads: dict[str, float] = {}
    # The last update's corrections, and the model that it or the user then left in use.
    corrections_digest: str = ""
    model_id: str = ""
    # How many topic changes were stored before the first that no model in use has had yet.
    first_unapproved_change: int | None = None

    def note_lead(self, model_id: str, lead: float) -> None:
        self.best_leads.pop(model_id, None)
        self.best_leads = dict([*self.best_leads.items(), (model_id, lead)][-_MODELS_KEPT:])


def read(model: Path) -> History:
    path = _path(model)
    try:
        history = msgspec.json.decode(path.read_bytes(), type=History)
    except FileNotFoundError:
        return History()
    except OSError as error:
        raise RouterError(f"cannot read {path}: {error.strerror}") from error
    except (msgspec.DecodeError, UnicodeError) as error:
        raise RouterError(f"{path} is damaged, and can be deleted: {error}") from None
    if history.version > VERSION:
        raise RouterError(f"{path} is from a newer skim-router; upgrade to use it")
    return history


def write(model: Path, history: History) -> None:
    try:
        write_files({_path(model): msgspec.json.encode(history) + b"\n"})
    except OSError as error:
        raise RouterError(f"cannot write {_path(model)}: {error.strerror}") from error


def _path(model: Path) -> Path:
    return model.with_name(f"{model.name}.history")


def previous(path: Path) -> Path:
    return path.with_name(f"{path.name}.previous")


def candidate(path: Path) -> Path:
    """It exists only while a model waits for approval."""
    return path.with_name(f"{path.name}.candidate")


def install(model: StoredModel, path: Path) -> str:
    """Returns its id. At every moment `path` is a whole model, the old one or the new."""
    with _in_turn(path):
        _keep_as_previous(path)
        candidate(path).unlink(missing_ok=True)
        return store.save(model, path)


def propose(model: StoredModel, path: Path) -> str:
    """It takes the place of an earlier candidate. Returns its id."""
    with _in_turn(path):
        return store.save(model, candidate(path))


def approve(path: Path, model_id: str | None = None) -> str:
    """Puts the candidate in use, and returns its id. `model_id` is the one that was looked at."""
    with _in_turn(path):
        waiting = candidate_id(path, model_id)
        _keep_as_previous(path)
        write_files({path: candidate(path).read_bytes()})
        candidate(path).unlink()
        _note_choice(path, waiting)
        settle_topic_changes(path)
    return waiting


def candidate_id(path: Path, expected: str | None = None) -> str:
    waiting = store.load(existing_candidate(path)).id
    if expected not in (None, waiting):
        raise RouterError(f"model {waiting} has taken the place of the candidate {expected}")
    return waiting


def settle_topic_changes(path: Path) -> None:
    """No later rejection takes back those stored so far."""
    remembered = read(path)
    if remembered.first_unapproved_change is not None:
        remembered.first_unapproved_change = None
        write(path, remembered)


def drop_candidate(path: Path) -> None:
    with _in_turn(path):
        candidate(path).unlink(missing_ok=True)


def roll_back(path: Path) -> str:
    """The two change places, so a second rollback undoes the first. Returns the id now in use."""
    kept = previous(path)
    if not kept.exists():
        raise RouterError(f"there is no {kept} to go back to: only `router learn` keeps one")
    with _in_turn(path):
        model_id = store.load(kept).id
        replaced = {kept: path.read_bytes()} if path.exists() else {}
        _note_choice(path, model_id)
        write_files({path: kept.read_bytes(), **replaced})
    return model_id


@contextmanager
def one_update_at_a_time(path: Path) -> Iterator[None]:
    """Or a slow learner could overwrite a model that knows later corrections."""
    lock = path.with_name(f".{path.name}.lock")
    try:
        make_folder(path.parent)
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise RouterError(f"cannot replace the model {path}: {error.strerror}") from error
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def existing_candidate(path: Path) -> Path:
    if not candidate(path).exists():
        raise RouterError(f"no model is waiting for approval: there is no {candidate(path)}")
    return candidate(path)


def _keep_as_previous(path: Path) -> None:
    if path.exists():
        write_files({previous(path): path.read_bytes()})


def _note_choice(path: Path, model_id: str) -> None:
    """So that a running learner does not take the user's choice for a newly trained model."""
    remembered = read(path)
    remembered.model_id = model_id
    write(path, remembered)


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
