"""The configuration file, less the keys that connectors add to it."""

from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import Field

from router.config.endpoints import Input, Output
from router.config.reading import Reading
from router.config.rules import Rule
from router.config.section import Section
from router.config.thresholds import Bands, Fallback, Priority, Skim, TopicOverrides, overridden

Extended = TypeVar("Extended", bound="Settings")


class Group(Section):
    """Kafka's name for a set of daemons. Every connector keeps its progress under it."""

    group_id: Annotated[str, Field(min_length=1, max_length=249)] = "router"


class Learning(Section):
    corrections: Path | None = None
    feedback_topic: str | None = None


class Metrics(Section):
    port: Annotated[int, Field(ge=0, le=65535)] | None = 9464  # 0: any free port; None: no server
    host: str = "127.0.0.1"


class Settings(Section):
    model: Path | None = None
    state: Path | None = None
    kafka: Group = Group()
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

    def seen_as(self, schema: type[Extended]) -> Extended:
        """These settings, typed as one connector's. A loaded file has the keys of them all."""
        assert isinstance(self, schema)
        return self

    def bands(self, topic: str) -> Bands:
        """The edges in force for a topic."""
        own = self.topics.get(topic)
        return overridden(self.priority, own.priority) if own else self.priority
