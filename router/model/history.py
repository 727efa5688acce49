"""A model's versions: the files beside it, and the record of what each one holds.

    MODEL              the live version
    MODEL.candidate    the one that waits for approval
    MODEL.previous     the one that a rollback returns to
    MODEL.history      the record
    MODEL.versions/    every version, and the data that it was made from

Anyone may copy a file over MODEL or MODEL.candidate, so those two outrank the record.
"""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Literal, Self

import msgspec

from router.errors import RouterError
from router.storage.atomic import FileVersion, file_version, make_folder, opened, write_files

FORMAT_VERSION = 2
MOST_VERSIONS = 10

Action = Literal["rename", "merge", "retire", "describe", "set_aside", "restore"]
Change = tuple[Action, str, str]  # with the topic, and the other name or the description
State = Literal["live", "candidate", "earlier"]


class Version(msgspec.Struct, kw_only=True, omit_defaults=True):
    id: str
    made_at: str = ""
    made_by: Literal["train", "learn", "copy"] = "copy"
    was_live: bool = False
    answers: list[str] = []  # the marks of its corrections
    llm_digest: str = ""  # of the model-labelled answers that stood when it was made
    llm_answers: int = 0  # how many of them it learned
    changes: list[Change] | None = None  # to topics; None for a file that came from elsewhere
    proposed: list[Change] = []  # a candidate's own, which join the corrections on approval
    proposed_topics: list[str] = []  # that those changes or a named group bring
    proposed_by: str = ""
    data: str = ""  # the name of the file with its training data
    beside: str = ""  # the same, for messages that were shown beside a group, and are not of it
    home: str = ""  # where the model lay when the paths of its sources were recorded
    # The most by which it or a forerunner led the model without corrections, in held-out micro-F1.
    # A lead stays comparable when the training data grows; a score does not.
    best_lead: float | None = None


class Format1(msgspec.Struct):
    version: int = 1
    best_leads: dict[str, float] = {}
    corrections_digest: str = ""
    model_id: str = ""
    first_unapproved_change: int | None = None


class History(msgspec.Struct, kw_only=True):
    model: Path  # not stored, so that the folder can be moved
    version: int = FORMAT_VERSION
    versions: dict[str, Version] = {}  # by id, oldest first
    live: str = ""
    previous: str = ""
    candidate: str = ""
    corrections: str = ""  # their file, from the model's folder
    settled: str = ""  # the digest of corrections that the learner is to leave until they change
    problem: str = ""  # why the last update made no model

    @classmethod
    def of(cls, model: Path, migrate: Callable[[Self, Format1], None] = lambda *_: None) -> Self:
        """It writes nothing. `migrate` adds what only the corrections can tell of format 1."""
        path, old = beside(model, "history"), None
        try:
            fields = msgspec.json.decode(path.read_bytes(), type=dict)
            if (version := msgspec.convert(fields.get("version"), int)) > FORMAT_VERSION:
                raise RouterError(f"{path} is from a newer skim-router; upgrade to use it")
            if version == 1:
                old = msgspec.convert(fields, Format1)
                leads = {k: {"id": k, "best_lead": it} for k, it in old.best_leads.items()}
                fields = {"version": 1, "versions": leads, "live": old.model_id}
            history = msgspec.convert({**fields, "model": model}, cls)
        except FileNotFoundError:
            history = cls(model=model)
        except OSError as error:
            raise RouterError(f"cannot read {path}: {error.strerror}") from error
        except (msgspec.MsgspecError, UnicodeError) as error:
            raise RouterError(f"{path} is damaged, and can be deleted: {error}") from None
        history._notice_files()
        if old:
            migrate(history, old)
        return history

    @property
    def folder(self) -> Path:
        return beside(self.model, "versions")

    def get(self, model_id: str) -> Version:
        """An empty one for no id."""
        return self.versions.get(model_id) or Version(id="")

    def state(self, model_id: str) -> State:
        is_candidate = model_id == self.candidate
        return "live" if model_id == self.live else "candidate" if is_candidate else "earlier"

    def file_of(self, model_id: str) -> Path | None:
        if (kept := self.folder / f"{model_id}.model").exists():
            return kept
        return next((it for it in self._named_files() if _id_of(it) == model_id), None)

    def keep_data(self, content: bytes) -> str:
        """Returns its name, for a version to record. Versions with the same data share it."""
        name = f"{hashlib.sha256(content).hexdigest()[:16]}.data"
        if not (self.folder / name).exists():
            write_files({self.folder / name: content})
        return name

    def add(self, version: Version, content: bytes) -> None:
        """A model that is made again takes the place of its earlier record."""
        version.made_at, version.home = _iso_time(None), str(self.model.absolute().parent)
        write_files({self.folder / f"{version.id}.model": content})
        if (same := self.get(version.id)).id == self.live != "":
            version.made_at, version.made_by = same.made_at, same.made_by
        else:
            self.versions.pop(version.id, None)
        version.was_live = same.was_live
        self.versions[version.id] = version

    def put_in_use(self, model_id: str) -> None:
        """At every moment the model's file is whole, and is one that the record knows."""
        self.versions[model_id].was_live = True
        self.save(also_keep=model_id)
        _copy(self.folder / f"{model_id}.model", self.model)
        if model_id != self.live:
            self.live, self.previous = model_id, self.live or self.previous
        if model_id == self.candidate:
            self.set_candidate("")

    def set_candidate(self, model_id: str) -> None:
        """The one that it replaces is forgotten, unless that was once in use."""
        replaced, self.candidate = self.get(self.candidate), model_id
        if model_id:
            self.save()
            _copy(self.folder / f"{model_id}.model", beside(self.model, "candidate"))
        else:
            beside(self.model, "candidate").unlink(missing_ok=True)
        if replaced.id != model_id:
            replaced.proposed, replaced.proposed_topics = [], []
            if not replaced.was_live:
                self.versions.pop(replaced.id, None)

    def save(self, also_keep: str = "") -> None:
        """Keeps a copy of each version, and no more versions than the bound."""
        needed = {self.live, self.previous, self.candidate, also_keep}
        spare = [it for it in self.versions if it not in needed]
        for model_id in spare[: max(len(self.versions) - MOST_VERSIONS, 0)]:
            del self.versions[model_id]
        for model_id in self.versions:
            if (file := self.file_of(model_id)) and file.parent != self.folder:
                _copy(file, self.folder / f"{model_id}.model")
        if self.previous and _id_of(beside(self.model, "previous")) != self.previous:
            _copy(self.folder / f"{self.previous}.model", beside(self.model, "previous"))
        self.version = FORMAT_VERSION
        fields = msgspec.structs.asdict(self)
        del fields["model"]
        write_files({beside(self.model, "history"): msgspec.json.encode(fields) + b"\n"})
        used = {
            name for it in self.versions.values() for name in (f"{it.id}.model", it.data, it.beside)
        }
        for file in [*self.folder.glob("*.model"), *self.folder.glob("*.data")]:
            if file.name not in used:
                file.unlink()

    def _named_files(self) -> tuple[Path, Path, Path]:
        return beside(self.model, "previous"), self.model, beside(self.model, "candidate")

    def _notice_files(self) -> None:
        """Takes in the versions that someone has copied in, and drops those that are deleted."""
        previous, live, candidate = map(_id_of, self._named_files())
        if self.live and live != self.live:
            self.previous, self.settled, self.problem = self.live, "", ""
        self.live, self.candidate = live, candidate if candidate != live else ""
        self.previous = self.previous or previous
        kept = [it.stem for it in self.folder.glob("*.model")]  # they outlast a deleted record
        known, self.versions = self.versions, {}
        for model_id in filter(None, dict.fromkeys([*known, *kept, previous, live, candidate])):
            if file := self.file_of(model_id):
                version = self.versions[model_id] = known.get(model_id) or Version(id=model_id)
                version.made_at = version.made_at or _iso_time(file.stat().st_mtime)
                version.was_live |= model_id in (previous, live)
        self.versions = dict(sorted(self.versions.items(), key=lambda it: it[1].made_at))
        if self.previous == live or self.previous not in self.versions:
            self.previous = ""


def beside(model: Path, suffix: str) -> Path:
    return model.with_name(f"{model.name}.{suffix}")


def own_files(model: Path) -> list[Path]:
    locks = (model.with_name(f".{model.name}.{it}") for it in ("learner", "lock", "switch"))
    others = (beside(model, it) for it in ("candidate", "previous", "history", "versions"))
    return [model, *locks, *others]


def delete(model: Path) -> None:
    for path in own_files(model):
        if path.is_dir():
            shutil.rmtree(path)
        path.unlink(missing_ok=True)


@contextmanager
def locked(model: Path, name: str) -> Iterator[None]:
    """Processes take turns. A file that cannot be written meanwhile gives a `RouterError`."""
    try:
        make_folder(model.parent)
        with opened(model.with_name(f".{model.name}.{name}"), os.O_RDWR | os.O_CREAT) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    except OSError as error:
        raise RouterError(f"cannot write {model}: {error.strerror}") from error


def _copy(origin: Path, target: Path) -> None:
    """Not a link, since `cp` over the live model would then change the kept one too."""
    content = origin.read_bytes()
    if not (target.is_file() and target.read_bytes() == content):  # spares daemons a reload
        write_files({target: content})


def _id_of(path: Path) -> str:
    """Empty for a file that is missing or is no sound model."""
    return _cached_id(path, version) if (version := file_version(path)) else ""


@lru_cache(16)
def _cached_id(path: Path, _: FileVersion) -> str:
    from router.model import store  # NumPy, which `router ingest` does without

    try:
        return store.load(path).id
    except RouterError:
        return ""


def _iso_time(seconds: float | None) -> str:
    moment = datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="seconds")
