"""Everything that the pages and the API work on."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from router.config.settings import Settings
from router.corrections.backlog import Backlog
from router.corrections.file import CorrectionsFile
from router.corrections.standing import Standing
from router.review_store.store import KeptMessages, Retention
from router.training.learn.versions import Versions
from router.web.drift import Drift, find_drift
from router.web.intake import Intake
from router.web.jobs import FoundGroup, Jobs, Measured
from router.web.live import Live
from router.web.queue import ReviewQueue
from router.web.resend import Resender
from router.web.reviews import Reviews, TopicChoices

if TYPE_CHECKING:
    from router.training.learn.updater import Updater


class Workspace:
    def __init__(
        self, config: Path, settings: Settings, conceal: Callable[[str], str] = str
    ) -> None:
        self.serve, self.conceal = settings.serve, conceal
        self.live = Live(config, settings)
        retention = self.serve.keep_messages, self.serve.keep_days, self.serve.keep_megabytes
        self.kept = KeptMessages(settings.kept_file, Retention(*retention))
        file = settings.learn.corrections
        self.reviews = Reviews(self.kept, CorrectionsFile(file, settings.read) if file else None)
        self.intake = Intake(settings, self.kept, conceal)
        self.queue = ReviewQueue(self.kept, self.live)
        self.topics = TopicChoices(self.live, self.reviews, self.kept)
        self.resender = Resender(self.kept, self.live, conceal)
        self.jobs = Jobs(Path(f"{settings.kept_file}-job"), conceal)
        # The results of the latest jobs.
        self.groups: list[FoundGroup] | None = None
        self.measured: Measured | None = None
        self._updater: Updater | None = None
        self._drift: tuple[int, Drift | None] = 0, None  # with the latest message then

    def standing(self) -> Standing:
        return self.reviews.store.last_good() if self.reviews.store else Standing()

    def backlog(self) -> Backlog:
        return Backlog.of(self.live.current().path, self.standing())

    def versions(self, by: str = "") -> Versions:
        path = self.live.current().path
        return Versions(path, self.live.written(), self.reviews.store, "web", by)

    def updater(self) -> "Updater":
        """It keeps the training data from one update to the next."""
        from router.training.learn.updater import Updater

        versions = self.versions()
        if self._updater is None or self._updater.versions.settings != versions.settings:
            self._updater = Updater(versions)
        return self._updater

    def drift(self) -> Drift | None:
        """It is looked for again once the kept messages have grown by a fiftieth."""
        last = self.kept.last_number()
        if last - self._drift[0] > self.kept.volume().total // 50:
            self._drift = last, find_drift(self.kept, self.topics.named_now)
        return self._drift[1]
