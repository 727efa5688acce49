"""What the learner remembers of earlier updates, in a small file beside the model."""

from pathlib import Path

import msgspec

from router.errors import RouterError
from router.storage.atomic import write_files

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
