"""The part of a running daemon that a reload replaces."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from router.config.settings import Settings
from router.connectors.registry import Connectors
from router.pipeline.processor import BatchProcessor, TopicProcessor

if TYPE_CHECKING:
    from router.corrections.file import CorrectionsFile
    from router.model.contents import StoredModel
    from router.pipeline.decider import Decider
    from router.pipeline.recent.recall import Recall


class Runtime(NamedTuple):
    settings: Settings
    processor: BatchProcessor
    decider: "Decider | None" = None  # `router ingest` has none
    recall: "Recall | None" = None  # the processor's, if it follows threads or marks repeats
    corrections: "CorrectionsFile | None" = None


def routing_runtime(settings: Settings, model: "StoredModel") -> Runtime:
    """Compiles the kernels, which can take seconds."""
    # Imported here, because ingest and check do without Numba and the readers.
    from router.corrections.file import CorrectionsFile
    from router.pipeline.decider import Decider
    from router.pipeline.read.split import split_many

    decider = Decider.ready(model, settings)
    settings = decider.settings
    table = Connectors(settings).routing_table(decider.topics)
    recall = None
    if settings.needs_memory:
        from router.pipeline.recent.recall import Recall

        recall = Recall(settings, decider.topics, model.characters, table.has_tenants)
    processor = TopicProcessor(partial(split_many, reading=settings.read), decider, table, recall)
    path = settings.learn.corrections
    corrections = CorrectionsFile(path, settings.read) if path else None
    return Runtime(settings, processor, decider, recall, corrections)
