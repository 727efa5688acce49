"""The part of a running daemon that a reload replaces."""

from typing import TYPE_CHECKING, NamedTuple

from router.config.settings import Settings
from router.connectors.registry import Connectors
from router.pipeline.processor import BatchProcessor, TopicProcessor

if TYPE_CHECKING:
    from router.model.contents import StoredModel


class ModelFacts(NamedTuple):
    id: str
    unknown_share: float
    fallback_share: float


class Runtime(NamedTuple):
    settings: Settings
    processor: BatchProcessor
    model: ModelFacts | None = None


def routing_runtime(settings: Settings, model: "StoredModel") -> Runtime:
    """Compiles the kernels, which can take seconds."""
    # Imported here, because ingest and check do without Numba and the readers.
    from router.pipeline.decider import Decider
    from router.pipeline.read.split import split_many

    decider = Decider.ready(model, settings)
    table = Connectors(settings).routing_table(decider.topics)
    processor = TopicProcessor(split_many, decider, table)
    facts = decider.model_id, decider.expected_unknown_share, decider.expected_fallback_share
    return Runtime(settings, processor, ModelFacts(*facts))
