"""The configuration and models as their files have them now."""

import io
import threading
from functools import cached_property
from pathlib import Path

import structlog

from router.config.settings import Settings
from router.connectors.configuration import load
from router.errors import RouterError
from router.model import store
from router.model.contents import StoredModel
from router.model.history import beside
from router.pipeline.decider import Decider
from router.schemas.framed_input import RecordDecoder
from router.storage.atomic import file_version
from router.training.evaluate.quality import strongest_words
from router.training.learn.usefulness import Scorer

log = structlog.get_logger()

_STRONGEST_WORDS = 8


class Loaded:
    """One model under one configuration."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.path, self.written_settings = path, settings
        try:
            self.content = path.read_bytes()  # what routers are given is what the page shows
        except OSError:
            store.load(path)  # which says why
            raise
        self.model: StoredModel = store.read(io.BytesIO(self.content), path)
        self.written = path.stat().st_mtime
        self.decider = Decider.ready(self.model, settings)
        self.settings = self.decider.settings  # with the topics' current names

    @cached_property
    def records(self) -> RecordDecoder:
        return RecordDecoder(self.settings)

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.model)

    @cached_property
    def strongest_words(self) -> dict[str, list[str]]:
        words = strongest_words(self.model, _STRONGEST_WORDS)
        return dict(zip(self.model.topics, words, strict=True))


class Live:
    """Like the daemon, it goes on with what it has when a changed file is bad."""

    def __init__(self, config: Path, settings: Settings) -> None:
        if settings.model is None or settings.model_url:
            raise RouterError(f"{config}: model: must be a file, which routers can fetch from here")
        self._config, self._lock = config, threading.RLock()
        self._stamps = file_version(config), file_version(settings.model)
        self._current = Loaded(settings.model, settings)
        self._others: dict[str, tuple[object, Loaded | None]] = {}
        self.trouble = ""

    def current(self) -> Loaded:
        with self._lock:
            if (
                stamps := (file_version(self._config), file_version(self._current.path))
            ) != self._stamps:
                self._stamps = stamps
                try:
                    settings = load(self._config)
                    self._current = Loaded(settings.model or self._current.path, settings)
                    self.trouble = ""
                except (RouterError, OSError) as error:
                    log.error("reload refused; nothing has changed", cause=str(error))
                    self.trouble = "A changed model or configuration cannot be used. See the log."
            return self._current

    def candidate(self) -> Loaded | None:
        """The model that waits for approval."""
        return self._other("candidate", beside(self.current().path, "candidate"))

    def previous(self) -> Loaded | None:
        return self._other("previous", beside(self.current().path, "previous"))

    def _other(self, role: str, path: Path) -> Loaded | None:
        with self._lock:
            key = file_version(path), self._stamps[0]
            if role not in self._others or self._others[role][0] != key:
                loaded = None
                try:
                    loaded = Loaded(path, self._current.written_settings) if key[0] else None
                except (RouterError, OSError) as error:
                    log.error(f"cannot use the {role} model", cause=str(error))
                self._others[role] = key, loaded
            return self._others[role][1]
