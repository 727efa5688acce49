"""Threads and repeats, and the memory of recent messages that they share."""

from typing import Annotated, Literal

from pydantic import Field

from router.config.endpoints import GroupTemplate, InputTemplate
from router.config.reading import Paths
from router.config.section import Section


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
