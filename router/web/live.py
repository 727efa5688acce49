"""The configuration and models as their files have them now."""

import io
import threading
from functools import cached_property
from pathlib import Path

import structlog

from router.config.settings import Settings
from router.connectors.configuration import load, require_fit
from router.errors import RouterError
from router.model import store
from router.model.contents import StoredModel
from router.model.history import beside
from router.pipeline.decider import Decider
from router.schemas.decoders import RecordDecoder
from router.storage.atomic import file_version
from router.training.evaluate import strongest_words
from router.training.learn.usefulness import Scorer
from router.web.problems import sentence

log = structlog.get_logger()

_STRONGEST_WORDS = 8


class Loaded:
    """One model under one configuration."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self.path, self.written_settings = path, settings
        try:
            self.content = path.read_bytes()  # once, so the API serves the model that is shown
        except OSError:
            store.load(path)  # raises an error that names the cause
            raise
        self.model: StoredModel = store.read(io.BytesIO(self.content), path)
        self.decider = Decider.ready(self.model, settings)
        self.settings = self.decider.settings  # with the topics' current names

    @cached_property
    def misfit(self) -> str:
        """Why the daemon would refuse it, if it would."""
        try:
            require_fit(self.written_settings, self.model)
        except RouterError as error:
            return sentence(error)
        return ""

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
        self._versions = file_version(config), file_version(settings.model)
        self._current = Loaded(settings.model, settings)
        self._candidate: tuple[object, Loaded | None] = None, None
        self.trouble = self._current.misfit

    def written(self) -> Settings:
        """What a daemon would load now. Raises RouterError if it would refuse the file."""
        return load(self._config)

    def current(self) -> Loaded:
        with self._lock:
            versions = file_version(self._config), file_version(self._current.path)
            if versions != self._versions:
                self._versions = versions
                try:
                    settings = self.written()
                    self._current = Loaded(settings.model or self._current.path, settings)
                    self.trouble = self._current.misfit
                except (RouterError, OSError) as error:
                    log.error("reload refused; nothing has changed", cause=str(error))
                    self.trouble = f"A changed file cannot be used, so nothing has changed: {error}"
            return self._current

    def candidate(self) -> Loaded | None:
        """The model that waits for approval."""
        with self._lock:
            path = beside(self.current().path, "candidate")
            if (key := (file_version(path), self._versions[0])) != self._candidate[0]:
                self._candidate = key, None
                try:
                    if key[0]:
                        self._candidate = key, Loaded(path, self._current.written_settings)
                except (RouterError, OSError) as error:
                    log.error("cannot use the candidate model", cause=str(error))
            return self._candidate[1]
