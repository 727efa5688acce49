"""The part of a running daemon that a reload replaces."""

from typing import NamedTuple

from router.config.settings import Settings
from router.daemon.sorting import Sorter, TopicSorter
from router.errors import RouterError
from router.route.table import RoutingTable


class ModelFacts(NamedTuple):
    id: str
    unknown_share: float
    fallback_share: float


class Plan(NamedTuple):
    settings: Settings
    sorter: Sorter
    model: ModelFacts | None = None


def routing_plan(settings: Settings) -> Plan:
    """Loads the model and compiles the kernels, which can take seconds."""
    # Imported here, because ingest and check do without Numba and the readers.
    from router.decider import Decider
    from router.read.split import split_many

    if settings.model is None:
        raise RouterError("routing needs a model")
    decider = Decider.load(settings.model, settings)
    table = RoutingTable(settings, decider.topics)
    if not table.shows_messages:
        decider.expect_stories()
    sorter = TopicSorter(split_many, decider, table)
    facts = decider.model_id, decider.expected_unknown_share, decider.expected_fallback_share
    return Plan(settings, sorter, ModelFacts(*facts))
