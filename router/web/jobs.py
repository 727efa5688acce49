"""Long work, such as learning, done one piece at a time beside the page, and its results."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import structlog

from router.errors import RouterError, TransientError
from router.model.contents import Quality
from router.review_store.schema import Kept
from router.storage.atomic import write_files
from router.web.problems import Problem, sentence

if TYPE_CHECKING:
    from router.training.train.tradeoff import Point, Tradeoff

log = structlog.get_logger()


class Measured(NamedTuple):
    found: "Tradeoff"
    model_id: str
    basis: str  # what it was measured on
    today: Quality  # with the settings in use

    @property
    def by_words(self) -> list["Point"]:
        others = [it for it in self.found.frontier if it.keys != self.found.chosen.keys]
        return sorted([self.found.chosen, *others], key=lambda it: it.quality.words_share)

    @property
    def by_caution(self) -> list["Point"]:
        return [it for it in self.found.by_probability if it.quality.coverage]


class FoundGroup(NamedTuple):
    name: str
    words: list[str]
    size: int
    typical: list[Kept]


@dataclass
class Job:
    title: str
    page: str  # the path that shows its result
    form: str = ""  # the address of the form that started it, filled in as it was
    stage: str = "Starting"
    done: float = 0.0  # from 0 to 1
    is_running: bool = True
    report: str = ""
    error: str = ""

    def advance(self, stage: str, share: float) -> None:
        self.stage, self.done = stage, min(self.done + share, 0.99)


class Jobs:
    def __init__(self, note: Path, conceal: Callable[[str], str]) -> None:
        """The file `note` exists while a job runs, so that a restart can tell what it ended."""
        self._note, self._conceal, self._lock = note, conceal, threading.Lock()
        self.latest: Job | None = None
        with suppress(OSError, msgspec.DecodeError):
            title, page, form = msgspec.json.decode(note.read_bytes(), type=tuple[str, str, str])
            error = "A restart ended it before it was finished. Start it again."
            self.latest = Job(title, page, form, is_running=False, error=error)
            note.unlink()

    def start(self, title: str, page: str, work: Callable[[Job], str], form: str = "") -> None:
        """`work` returns a sentence on how it went."""
        with self._lock:
            self.refuse_if_busy()
            self.latest = job = Job(title, page, form)
            with suppress(OSError):
                write_files({self._note: msgspec.json.encode((title, page, form))})
        # A fit cannot be interrupted, and must not hold up a stop.
        threading.Thread(target=self._run, args=(job, work), daemon=True).start()

    def refuse_if_busy(self) -> None:
        if self.latest and self.latest.is_running:
            raise Problem(409, f"Wait until this has finished: {self.latest.title.lower()}.")

    def forget_finished(self) -> None:
        """Its report is out of date once someone has acted on it."""
        with self._lock:
            if self.latest and not self.latest.is_running:
                self.latest = None

    def _run(self, job: Job, work: Callable[[Job], str]) -> None:
        try:
            job.report = work(job)
        except (RouterError, TransientError, OSError) as error:
            job.error = self._conceal(sentence(error))
        except Exception as error:
            log.exception("a job failed", job=job.title)
            job.error = f"The router has a fault ({type(error).__name__}). Your answers are kept."
        finally:
            with suppress(OSError):
                self._note.unlink()
            job.is_running = False
