"""Which Kafka topics a configuration publishes to."""

import re
from collections.abc import Callable

from router.config.endpoints import PLACEHOLDER
from router.config.rules import forced_topics
from router.config.settings import Settings
from router.connectors.tailing import Wanted
from router.errors import RouterError
from router.model import store
from router.pipeline.route.conflicts import is_consumed
from router.pipeline.route.table import BANDS, RoutingTable


def known_topics(settings: Settings) -> list[str] | None:
    """None where the model is not at hand, as on an operator's own machine."""
    if settings.model is None or not settings.model.exists():
        return None
    return sorted({*store.load(settings.model).topics, *forced_topics(settings.rules)})


def output_test(settings: Settings, wanted: Wanted) -> Callable[[str], bool]:
    """Whether a Kafka topic of this name can hold what is wanted."""
    bands = [band for band in BANDS if band in (wanted.bands or BANDS)]
    table = RoutingTable(settings, wanted.topics or _topics_to_name(settings))
    names = {by_band[band] for by_band in table.names.values() for band in bands}
    if wanted.topics:
        return names.__contains__
    if "low" in bands:
        names |= {table.unrouted, table.dead_letter}
    if _fits_any_name(table.template):
        return names.__contains__
    # Going by the template finds the topics that a later model brings, too.
    pieces = table.template.split("{topic}")
    shapes = (".+".join(re.escape(table.fill(it, band=band)) for it in pieces) for band in bands)
    fits = re.compile("|".join(shapes)).fullmatch
    return lambda name: name in names or (bool(fits(name)) and not is_consumed(name, settings))


def _topics_to_name(settings: Settings) -> list[str]:
    if not _fits_any_name(settings.output.topic):
        return list(settings.output.routes)
    if (known := known_topics(settings)) is None:
        raise RouterError("only the model can tell which topics are outputs; name them by --topic")
    return known


def _fits_any_name(template: str) -> bool:
    return set(PLACEHOLDER.findall(template)) == {"topic"} and not PLACEHOLDER.sub("", template)
