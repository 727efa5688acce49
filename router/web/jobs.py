"""Long work, such as learning, done one piece at a time beside the page, and its results."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import structlog

from router.errors import RouterError
from router.review_store.schema import Kept
from router.web.problems import Problem

if TYPE_CHECKING:
    from router.training.train.tradeoff import Point, Tradeoff

log = structlog.get_logger()


class Measured(NamedTuple):
    found: "Tradeoff"
    model_id: str
    basis: str  # what it was measured on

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
    stage: str = "Starting"
    done: float = 0.0  # from 0 to 1
    is_running: bool = True
    report: str = ""
    error: str = ""

    def advance(self, stage: str, share: float) -> None:
        self.stage, self.done = stage, min(self.done + share, 0.99)


class Jobs:
    def __init__(self, conceal: Callable[[str], str]) -> None:
        self._conceal, self._lock = conceal, threading.Lock()
        self.latest: Job | None = None

    def start(self, title: str, page: str, work: Callable[[Job], str]) -> None:
        """`work` returns a sentence on how it went."""
        with self._lock:
            self.refuse_if_busy()
            self.latest = job = Job(title, page)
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
        except (RouterError, OSError) as error:
            job.error = self._conceal(str(error))
        except Exception as error:
            log.exception("a job failed", job=job.title)
            job.error = f"It failed with {type(error).__name__}. The log has more."
        finally:
            job.is_running = False
