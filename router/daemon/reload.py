"""A new runtime when the configuration or the model changes, or on SIGHUP."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

import structlog
from pydantic import BaseModel

from router.config.settings import Settings
from router.connectors.configuration import ConfigFile
from router.connectors.registry import Connectors
from router.daemon.fetching import Fetcher
from router.daemon.loop import Loop
from router.daemon.metrics import Metrics
from router.daemon.runtime import Runtime, check_routing, routing_runtime
from router.errors import RouterError
from router.retrying import wait_at_most
from router.storage.atomic import file_version

log = structlog.get_logger()

_RELOADED = "model_source", "read", "skim", "fallback", "topics", "priority", "rules", "hierarchy"
_RELOADED_IN_OUTPUT: tuple[str, ...] = "routes", "max_topics", "value"
_POLL_SECONDS = 0.5


class Reloader:
    """The new model loads in a thread, while the old one goes on routing."""

    def __init__(self, config: Path) -> None:
        # A file's version is noted before it is read, so that no change can slip by.
        self._loaded = {config: file_version(config)}
        self.file = ConfigFile(config)  # as it was at the start
        self._also_watch(self.file.settings.model)
        self._written = self.file.settings  # what a fetched model must fit
        self.requested = asyncio.Event()

    def _also_watch(self, model: Path | None) -> None:
        self._loaded = {self.file.path: self._loaded[self.file.path]}
        if model:
            self._loaded[model] = file_version(model)

    async def keep_fetching(self, metrics: Metrics) -> None:
        """A new copy is a changed file, and is reloaded as such."""
        fetcher, trouble = Fetcher(), ""
        while True:
            settings = self._written
            try:
                if settings.model_url:
                    await asyncio.to_thread(fetcher.refresh, settings)
                trouble = ""
            except Exception as error:
                if _cause(error) != trouble:
                    log.error("keeping the last good copy of the model", cause=_cause(error))
                trouble = _cause(error)
            metrics.fetch_failed = bool(trouble)
            await asyncio.sleep(settings.model_url.poll_seconds if settings.model_url else 1)

    async def keep_reloading(self, loop: Loop, metrics: Metrics) -> None:
        while True:
            await self._until_needed()
            try:
                loop.offer(await asyncio.to_thread(self._load, loop.runtime))
            except Exception as error:  # no file, however bad, may stop the runtime that works
                log.error("reload refused; nothing has changed", cause=_cause(error))
                metrics.count_reload(succeeded=False)

    async def _until_needed(self) -> None:
        """A changed file must hold still for one poll: half a YAML file is often valid."""
        previous = self._loaded
        while not self.requested.is_set():
            await wait_at_most(_POLL_SECONDS, self.requested)
            current = {path: file_version(path) for path in self._loaded}
            if current != self._loaded and current == previous:
                break
            previous = current
        self.requested.clear()
        self._loaded = {path: file_version(path) for path in self._loaded}

    def _load(self, current: Runtime) -> Runtime:
        running, file = self.file.settings, ConfigFile(self.file.path)
        settings = with_reloadable(running, file.settings)
        self._also_watch(settings.model or running.model)
        if not file.mistakes:  # even if it is refused: it may be waiting for the next model
            self._written = settings
        model = check_routing(file, settings).model
        names = {*model.topics, *model.manifest.former_names}
        if current.decider and names.isdisjoint(current.decider.classifier.model.topics):
            log.warning("the new model shares no topic with the old", model=model.id)
        if waiting := list(differences(settings, file.settings)):
            log.warning("these keys need a restart to change", keys=waiting)
        return routing_runtime(settings, model)


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, RouterError) else type(error).__name__


def with_reloadable(running: Settings, written: Settings) -> Settings:
    """The running settings, with the keys that can change taken from the written ones."""
    sink = Connectors(running).sink
    keys = tuple(key for key in _RELOADED_IN_OUTPUT if key not in sink.fixed_output_keys)
    if type(sink) is type(Connectors(written).sink):
        keys += sink.reloadable_sink_keys
    output = running.output.model_copy(update={key: getattr(written.output, key) for key in keys})
    changes = {key: getattr(written, key) for key in _RELOADED}
    return running.model_copy(update={**changes, "output": output})


def differences(old: BaseModel, new: BaseModel) -> Iterator[str]:
    for key, before in old:
        after = getattr(new, key)
        if isinstance(before, BaseModel) and type(before) is type(after):
            yield from (f"{key}.{inner}" for inner in differences(before, after))
        elif before != after:
            yield key
