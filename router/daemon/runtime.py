"""The part of a running daemon that a reload replaces."""

from typing import NamedTuple

from router.config.settings import Settings
from router.errors import RouterError
from router.pipeline.processor import BatchProcessor, TopicProcessor
from router.pipeline.route.table import RoutingTable


class ModelFacts(NamedTuple):
    id: str
    unknown_share: float
    fallback_share: float


class Runtime(NamedTuple):
    settings: Settings
    processor: BatchProcessor
    model: ModelFacts | None = None


def routing_runtime(settings: Settings) -> Runtime:
    """Loads the model and compiles the kernels, which can take seconds."""
    # Imported here, because ingest and check do without Numba and the readers.
    from router.pipeline.decider import Decider
    from router.pipeline.read.split import split_many

    if settings.model is None:
        raise RouterError("routing needs a model")
    decider = Decider.load(settings.model, settings)
    table = RoutingTable(settings, decider.topics)
    processor = TopicProcessor(split_many, decider, table)
    facts = decider.model_id, decider.expected_unknown_share, decider.expected_fallback_share
    return Runtime(settings, processor, ModelFacts(*facts))
