"""The configuration file, less the keys that connectors add to it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, Field, SecretStr, model_validator

from router.config.endpoints import GroupTemplate, Input, InputTemplate, Output
from router.config.patterns import matching
from router.config.reading import Paths, Reading
from router.config.rules import Rule, forced_topics
from router.config.section import OneOrMore, Section
from router.config.servers import Llm, ModelSource, ModelUrl, SchemaRegistry
from router.config.thresholds import (
    Bands,
    Fallback,
    Priority,
    Share,
    Skim,
    TopicOverrides,
    overridden,
)

Extended = TypeVar("Extended", bound="Settings")


class Hierarchy(Section):
    to_parent: bool = False  # a message that is unsure between siblings goes to their parent
    separators: Annotated[str, Field(min_length=1)] = "./"  # each character is one
    min_probability: Share = 0.8  # of all the topics under the parent, together

    def families(self, topics: Iterable[str]) -> dict[str, list[str]]:
        """Each parent that a message can be sent to, with all the topics under it."""
        under = defaultdict(list)
        for topic in topics if self.to_parent else ():
            ancestors = [topic[:end] for end, it in enumerate(topic) if it in self.separators]
            for name in filter(None, (*ancestors, topic)):
                under[name].append(topic)
        # Of comp.sys and comp.sys.ibm, if they hold the same topics, only the deeper is of use.
        deepest = {tuple(under[name]): name for name in sorted(under, key=len)}
        return {name: list(members) for members, name in deepest.items() if len(members) > 1}

    def spellings(self, topic: str) -> tuple[str, ...]:
        """What patterns are matched with, so that `comp.*` covers the parent `comp` too."""
        return topic, *(topic + it for it in self.separators if self.to_parent)


class Threads(Section):
    follow: bool = False
    id: Paths = ()  # where a JSON record names its thread, if not under a usual name


class Repeats(Section):
    action: Literal["mark", "divert"] | None = None
    destination: InputTemplate | None = None  # of those diverted
    within_hours: Annotated[float, Field(gt=0, le=1_000_000)] = 72


class Memory(Section):
    messages: Annotated[int, Field(ge=100, le=4_000_000)] = 100_000
    topic: GroupTemplate = "{group}.memory"  # where the members of a Kafka group keep it


def _token(token: SecretStr) -> SecretStr:
    if not re.fullmatch("[!-~]+", token.get_secret_value()):
        raise ValueError("must be ASCII with no spaces, and not empty")
    return token


def _host(name: str) -> str:
    if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        raise ValueError("must be a bare name such as review.example.org, with no port or https://")
    return name.lower().removesuffix(".")


def _header(name: str) -> str:
    if not re.fullmatch("[A-Za-z0-9_-]+", name):
        raise ValueError("must be a header's name, such as X-Forwarded-User")
    return name


class Serve(Section):
    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8470  # 0: any free port
    token: Annotated[SecretStr, AfterValidator(_token)] | None = None  # None: one is made
    allowed_hosts: Annotated[tuple[Annotated[str, AfterValidator(_host)], ...], OneOrMore] = ()
    user_header: Annotated[str, AfterValidator(_header)] | None = None  # set by a proxy
    metrics_port: Annotated[int, Field(ge=1, le=65535)] | None = None  # on metrics.host
    file: Path | None = None
    keep_messages: Annotated[int, Field(ge=1, le=10_000_000)] = 100_000
    keep_days: Annotated[float, Field(gt=0, le=3650)] = 30
    keep_megabytes: Annotated[int, Field(ge=1)] = 2000


class Group(Section):
    """Kafka's name for a set of daemons. Every connector keeps its progress under it."""

    group_id: Annotated[str, Field(min_length=1, max_length=249)] = "router"


class Learning(Section):
    corrections: Path | None = None
    feedback_topic: str | None = None
    automatic: bool = False  # `router run` starts the learner
    approve: bool = False  # a new model waits as a candidate
    # Which topics a correction may add to the model. `distinct` holds back likely typos.
    new_topics: Literal["any", "distinct", "none"] = "distinct"

    @model_validator(mode="after")
    def _has_corrections(self) -> Self:
        if self.automatic and self.corrections is None:
            raise ValueError("automatic needs the key corrections, a file to keep them in")
        return self


class MetricsServer(Section):
    port: Annotated[int, Field(ge=0, le=65535)] | None = 9464  # 0: any free port; None: no server
    host: str = "127.0.0.1"


class Settings(Section):
    model_source: Annotated[ModelSource | None, Field(alias="model")] = None
    state: Path | None = None
    kafka: Group = Group()
    input: Input = Input()
    output: Output = Output()
    read: Reading = Reading()
    schema_registry: SchemaRegistry | None = None
    skim: Skim = Skim()
    fallback: Fallback = Fallback()
    topics: dict[str, TopicOverrides] = Field(default_factory=dict)
    priority: Priority = Priority()
    rules: tuple[Rule, ...] = ()
    hierarchy: Hierarchy = Hierarchy()
    threads: Threads = Threads()
    repeats: Repeats = Repeats()
    memory: Memory = Memory()
    learn: Learning = Learning()
    llm: Llm | None = None
    metrics: MetricsServer = MetricsServer()
    serve: Serve = Serve()

    def seen_as(self, schema: type[Extended]) -> Extended:
        """These settings, typed as one connector's. A loaded file has the keys of them all."""
        assert isinstance(self, schema)
        return self

    @property
    def model(self) -> Path | None:
        """The model's file, which for a URL is the last good copy."""
        if isinstance(self.model_source, ModelUrl):
            return (self.state or Path("router")).with_suffix(".fetched")
        return self.model_source

    @property
    def model_url(self) -> ModelUrl | None:
        return self.model_source if isinstance(self.model_source, ModelUrl) else None

    @property
    def spool_folder(self) -> Path:
        return self.output.spool or (self.state or Path("router")).with_suffix(".spool")

    @property
    def kept_file(self) -> Path:
        """Where `router serve` keeps routed messages."""
        return self.serve.file or (self.state or Path("router")).with_suffix(".messages")

    @property
    def needs_memory(self) -> bool:
        return self.threads.follow or self.repeats.action is not None

    def all_topics(self, of_model: Sequence[str]) -> tuple[str, ...]:
        """Every topic that a decision can name: the model's, their parents, and those of rules."""
        added = {*self.with_parents(of_model), *forced_topics(self.rules)}.difference(of_model)
        return tuple(sorted({*of_model, *added}) if added else of_model)

    def with_parents(self, of_model: Sequence[str]) -> list[str]:
        return list(dict.fromkeys([*of_model, *self.hierarchy.families(of_model)]))

    def overrides(self, topic: str) -> list[TopicOverrides]:
        """The sections of `topics` that apply to a topic. Each overrides those before it."""
        keys = matching(self.topics, *self.hierarchy.spellings(topic))
        return [self.topics[key] for key in reversed(keys)]

    def skim_of(self, topic: str) -> Skim:
        return reduce(overridden, (it.skim for it in self.overrides(topic)), self.skim)

    def fallback_of(self, topic: str) -> Fallback:
        return reduce(overridden, (it.fallback for it in self.overrides(topic)), self.fallback)

    def bands(self, topic: str) -> Bands:
        """The edges in force for a topic."""
        return reduce(overridden, (it.priority for it in self.overrides(topic)), self.priority)

    def route_key(self, topic: str) -> str | None:
        """The key of `output.routes` that applies to a topic."""
        if topic in self.output.routes:
            return topic
        return next(iter(matching(self.output.routes, *self.hierarchy.spellings(topic))), None)
