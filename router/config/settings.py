"""The whole configuration file."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from router.config.endpoints import Input, Output
from router.config.kafka import Kafka
from router.config.learning import Learning
from router.config.reading import Reading
from router.config.rules import Rule
from router.config.section import Section
from router.config.thresholds import Bands, Fallback, Priority, Skim, TopicOverrides, overridden


class Metrics(Section):
    port: Annotated[int, Field(ge=0, le=65535)] | None = 9464  # 0: any free port; None: no server
    host: str = "127.0.0.1"


class Settings(Section):
    model: Path | None = None
    state: Path | None = None
    kafka: Kafka = Kafka()
    input: Input = Input()
    output: Output = Output()
    read: Reading = Reading()
    skim: Skim = Skim()
    fallback: Fallback = Fallback()
    topics: dict[str, TopicOverrides] = Field(default_factory=dict)
    priority: Priority = Priority()
    rules: tuple[Rule, ...] = ()
    learn: Learning = Learning()
    metrics: Metrics = Metrics()

    def bands(self, topic: str) -> Bands:
        """The edges in force for a topic."""
        own = self.topics.get(topic)
        return overridden(self.priority, own.priority) if own else self.priority
