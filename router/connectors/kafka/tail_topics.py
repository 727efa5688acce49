"""Which Kafka topics a configuration publishes to."""

import re
from collections.abc import Callable

from router.config.endpoints import PLACEHOLDER
from router.connectors.kafka.settings import Settings, addressing
from router.connectors.tailing import Wanted, known_topics
from router.errors import RouterError
from router.pipeline.route.table import BANDS, RoutingTable


def output_test(settings: Settings, wanted: Wanted) -> Callable[[str], bool]:
    """Whether a Kafka topic of this name can hold what is wanted."""
    bands = [band for band in BANDS if band in (wanted.bands or BANDS)]
    table = RoutingTable(settings, wanted.topics or _topics_to_name(settings), addressing(settings))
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
    return lambda name: name in names or (bool(fits(name)) and not settings.input.consumes(name))


def _topics_to_name(settings: Settings) -> list[str]:
    if not _fits_any_name(settings.output.topic):
        return settings.output.routed_topics
    if (known := known_topics(settings)) is None:
        raise RouterError("only the model can tell which topics are outputs; name them by --topic")
    return known


def _fits_any_name(template: str) -> bool:
    return set(PLACEHOLDER.findall(template)) == {"topic"} and not PLACEHOLDER.sub("", template)
