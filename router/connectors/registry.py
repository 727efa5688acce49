"""Every kind of connector, and which of them a configuration chooses."""

from collections.abc import Iterable
from importlib import import_module

from router.config.section import Section
from router.config.settings import Settings
from router.connectors.connector import Connector
from router.errors import RouterError
from router.pipeline.route.table import RoutingTable

# Each is a folder here, whose connector.py names its class as CONNECTOR.
FOLDERS = ("kafka", "directory", "feeds", "imap", "lmtp", "webhook")
KINDS: list[type[Connector[Settings]]] = [
    import_module(f"router.connectors.{folder}.connector").CONNECTOR for folder in FOLDERS
]
SOURCE_KEYS = [key for kind in KINDS for key in kind.source_keys]
SINK_KEYS = [key for kind in KINDS for key in kind.sink_keys]


class Connectors:
    """One of each kind, told whether the settings choose it."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.source_keys = _written(settings.input, SOURCE_KEYS)  # a daemon needs exactly one
        self.sink_keys = _written(settings.output, SINK_KEYS)
        self.all = [
            kind(
                settings,
                is_source=any(key in kind.source_keys for key in self.source_keys),
                is_sink=any(key in kind.sink_keys for key in self.sink_keys)
                or (kind.is_implied_sink and not self.sink_keys),
            )
            for kind in KINDS
        ]
        self.chosen = [it for it in self.all if it.is_source or it.is_sink]
        self.sink = next(it for it in self.all if it.is_sink)

    @property
    def source(self) -> Connector[Settings]:
        if not self.source_keys:
            raise RouterError(f"input: {needs_one_of(SOURCE_KEYS)}")
        return next(it for it in self.all if it.is_source)

    def routing_table(self, topics: Iterable[str]) -> RoutingTable:
        return RoutingTable(self._settings, topics, self.sink.addressing)


def needs_one_of(keys: list[str]) -> str:
    return f"needs one of {', '.join(keys[:-1])} or {keys[-1]}"


def _written(section: Section, keys: list[str]) -> list[str]:
    values = {key: getattr(section, key) for key in keys if key in section.model_fields_set}
    return [key for key, value in values.items() if value not in (None, ())]
