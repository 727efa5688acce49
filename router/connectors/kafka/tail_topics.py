"""Which Kafka topics a configuration publishes to."""

import re
from collections.abc import Callable, Iterable

from router.config.endpoints import PLACEHOLDER
from router.connectors.kafka.names import STILL_UNROUTED
from router.connectors.kafka.settings import Settings, addressing
from router.connectors.tailing import Wanted, known_topics
from router.errors import RouterError
from router.pipeline.route.table import BANDS, RoutingTable

_ANY_TENANT = "AnyInputTopic"  # stands in the names, until they become patterns


def output_test(settings: Settings, wanted: Wanted) -> Callable[[str], bool]:
    """Whether a Kafka topic of this name can hold what is wanted."""
    bands = [band for band in BANDS if band in (wanted.bands or BANDS)]
    topics = wanted.topics or _topics_to_name(settings)
    table = RoutingTable(settings, topics, addressing(settings), _ANY_TENANT)
    tenants = "|".join(map(re.escape, settings.input.topics)) or ".+"

    def matcher(patterns: Iterable[str]) -> Callable[[str], object]:
        return re.compile("|".join(patterns).replace(_ANY_TENANT, f"(?:{tenants})")).fullmatch

    names = {by_band[band] for by_band in table.names.values() for band in bands}
    if not wanted.topics and "low" in bands:
        names |= {table.unrouted, table.dead_letter, table.repeats}
    is_named = matcher(map(re.escape, names))
    if wanted.topics or _fits_any_name(table.template):
        return lambda name: bool(is_named(name))
    # Going by the template finds the topics that a later model brings, too.
    pieces = table.template.split("{topic}")
    fits = matcher(".+".join(re.escape(table.fill(it, band=b)) for it in pieces) for b in bands)
    is_kept_by_replay = matcher([re.escape(table.unrouted + STILL_UNROUTED)])
    return lambda name: bool(
        is_named(name)
        or (fits(name) and not (settings.input.consumes(name) or is_kept_by_replay(name)))
    )


def _topics_to_name(settings: Settings) -> list[str]:
    if not _fits_any_name(settings.output.topic):
        return settings.output.routed_topics
    if (known := known_topics(settings)) is None:
        raise RouterError("only the model can tell which topics are outputs; name them by --topic")
    return known


def _fits_any_name(template: str) -> bool:
    return set(PLACEHOLDER.findall(template)) == {"topic"} and not PLACEHOLDER.sub("", template)
