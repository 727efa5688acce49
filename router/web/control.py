"""What makes `router serve` the control process of a fleet: the learner, and its metrics."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from router.connectors.kafka import settings as kafka
from router.daemon.children import learner_running, wants_learner
from router.daemon.metrics import Metrics
from router.errors import RouterError
from router.web.workspace import Workspace


class _TeachingMetrics(Collector):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def collect(self) -> Iterable[Metric]:
        loaded, reviews = self._workspace.live.current(), self._workspace.reviews
        if reviews.is_possible:
            metrics = Metrics(loaded.settings.kafka.group_id)
            yield from metrics.teaching(reviews.store, loaded.decider.topics, loaded.settings)


@asynccontextmanager
async def controlling(workspace: Workspace, config: Path) -> AsyncIterator[None]:
    settings = workspace.live.current().settings
    async with AsyncExitStack() as stack:
        if port := settings.serve.metrics_port:
            registry = CollectorRegistry()
            registry.register(_TeachingMetrics(workspace))
            try:
                start_http_server(port, settings.metrics.host, registry)
            except OSError as error:
                raise RouterError(f"serve.metrics_port: {error.strerror}") from None
        if wants_learner(settings):
            await stack.enter_async_context(learner_running(config))
        elif (topic := settings.learn.feedback_topic) and workspace.reviews.is_possible:
            from router.training.learn.feedback import Feedback

            own = settings.seen_as(kafka.Settings)
            following = Feedback(own, topic, workspace.reviews.store, once=False).follow()
            stack.callback(asyncio.create_task(following).cancel)
        yield
