"""The part of a running daemon that a reload replaces."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from router.config.settings import Settings
from router.connectors.registry import Connectors
from router.pipeline.processor import BatchProcessor, TopicProcessor

if TYPE_CHECKING:
    from router.corrections.file import CorrectionsFile
    from router.model.contents import StoredModel
    from router.pipeline.recent.recall import Recall


class ModelFacts(NamedTuple):
    """What the metrics need to know."""

    id: str
    unknown_share: float
    fallback_share: float
    topics: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()  # their names
    corrections: "CorrectionsFile | None" = None
    settings: Settings | None = None


class Runtime(NamedTuple):
    settings: Settings
    processor: BatchProcessor
    model: ModelFacts | None = None
    recall: "Recall | None" = None  # the processor's, if it follows threads or marks repeats

    @property
    def corrections(self) -> "CorrectionsFile | None":
        return self.model.corrections if self.model else None

    def take_over(self, earlier: "Runtime") -> None:
        """What must outlive a reload."""
        if self.recall and earlier.recall:
            self.recall.take_over(earlier.recall)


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
    facts = ModelFacts(
        decider.model_id,
        decider.expected_unknown_share,
        decider.expected_fallback_share,
        decider.topics,
        tuple(rule.name for rule in settings.rules),
        CorrectionsFile(path, settings.read) if (path := settings.learn.corrections) else None,
        settings,
    )
    split = partial(split_many, reading=settings.read)
    return Runtime(settings, TopicProcessor(split, decider, table, recall), facts, recall)
