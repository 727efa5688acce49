"""The keys of `input` and `output` that all connectors share. Each adds its own."""

import re
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from router.config.mistakes import suggestion
from router.config.section import OneOrMore, Section

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


def _start(value: object) -> object:
    if value in ("earliest", "latest"):
        return value
    try:
        time = datetime.fromisoformat(value.isoformat() if isinstance(value, date) else str(value))
    except ValueError:
        raise ValueError("must be earliest, latest or a time like 2026-03-01T08:00:00Z") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _template(*allowed: str) -> AfterValidator:
    def check(template: str) -> str:
        if not template.strip():
            raise ValueError("needs a name")
        for name in PLACEHOLDER.findall(template):
            if name not in allowed:
                known = " ".join(f"{{{known}}}" for known in allowed)
                raise ValueError(f"can hold {known}, not {{{name}}}{suggestion(name, allowed)}")
        return template

    return AfterValidator(check)


def _not_empty(templates: tuple[str, ...]) -> tuple[str, ...]:
    if not templates:
        raise ValueError("needs a name")
    return templates


TopicTemplate = Annotated[str, _template("topic", "band", "group", "input_topic")]
InputTemplate = Annotated[str, _template("group", "input_topic")]
GroupTemplate = Annotated[str, _template("group")]
Destinations = Annotated[tuple[TopicTemplate, ...], OneOrMore, AfterValidator(_not_empty)]


class Input(Section):
    topics: Annotated[tuple[str, ...], OneOrMore] = ()  # Kafka's, which fill {input_topic}
    # A time always has a zone: UTC, unless one is written.
    start: Annotated[Literal["earliest", "latest"] | datetime, BeforeValidator(_start)] = "earliest"

    @property
    def is_kafka(self) -> bool:
        return False


class Output(Section):
    routes: dict[str, Destinations] = Field(default_factory=dict)  # by topic or pattern
    max_topics: Annotated[int, Field(ge=1)] | None = None
    value: Literal["original", "decision", "enriched"] = "original"
    unrouted: InputTemplate = "{group}.unrouted"
    dead_letter: InputTemplate = "{group}.dead-letter"
    spool: Path | None = None

    @property
    def high_is_urgent(self) -> bool:
        """Whether a rule's `priority: high` also makes a message urgent. A sink may ask for it."""
        return False

    @property
    def routed_topics(self) -> list[str]:
        """The keys of `routes` that are not patterns."""
        return [key for key in self.routes if "*" not in key]
