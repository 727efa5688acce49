"""The whole configuration file: the common settings, with every connector's keys added."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field, create_model

from router.config import settings
from router.config.load import SettingsFile
from router.config.mistakes import Mistake, dotted
from router.connectors.registry import KINDS, Connectors
from router.errors import RouterError
from router.model.fit import for_model, naming_mistakes
from router.pipeline.route.table import conflicts

if TYPE_CHECKING:
    from router.model.contents import StoredModel


class Misfit(RouterError):
    """The model is sound, and so may the configuration be, but they do not go together."""


def _merged(sections: list[Any]) -> Any:
    """One section with the keys of all these, down through the sections inside them."""
    distinct = list(dict.fromkeys(sections))
    widest: list[type[BaseModel]] = [
        it for it in distinct if not any(it in other.__mro__[1:] for other in distinct)
    ]
    if len(widest) == 1:
        return widest[0]
    fields: dict[str, Any] = {}
    for name in widest[0].model_fields:
        inner = [it.model_fields[name].annotation for it in widest if name in it.model_fields]
        if any(it != inner[0] for it in inner):
            section = _merged(inner)
            fields[name] = section, Field(default_factory=section)
    return create_model(widest[0].__name__, __base__=tuple(widest), **fields)


Settings: type[settings.Settings] = _merged([kind.schema for kind in KINDS])


class ConfigFile(SettingsFile):
    def __init__(self, path: Path, environment: Mapping[str, str] = os.environ) -> None:
        super().__init__(path, Settings, environment)


def sound_file(path: Path) -> ConfigFile:
    """Raises a RouterError with one line for each mistake."""
    file = ConfigFile(path)
    file.refuse()
    return file


def load(path: Path | None) -> settings.Settings:
    """Every key is optional."""
    return Settings() if path is None else sound_file(path).settings


def misfits(written: settings.Settings, topics: Sequence[str]) -> list[Mistake]:
    """Why a daemon would refuse a model with these topics. Every switch of models asks this."""
    table = Connectors(written).routing_table(written.all_topics(topics))
    return [*naming_mistakes(written, topics), *conflicts(table, written)]


def require_fit(written: settings.Settings, model: "StoredModel") -> None:
    if found := misfits(for_model(written, model), model.topics):
        causes = "; ".join(f"{dotted(it.key)}: {it.complaint}" for it in found)
        raise Misfit(f"the router would refuse model {model.id} under this configuration: {causes}")
