"""The keys of `input` and `output` that all connectors share. Each adds its own."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from router.config.mistakes import suggestion
from router.config.section import Section

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


def _start(value: object) -> object:
    if value in ("earliest", "latest"):
        return value
    try:
        time = datetime.fromisoformat(value.isoformat() if isinstance(value, date) else str(value))
    except ValueError:
        raise ValueError("must be earliest, latest or a time like 2026-03-01T08:00:00Z") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _template(*allowed: str) -> Callable[[str], str]:
    def check(template: str) -> str:
        if not template.strip():
            raise ValueError("needs a name")
        for name in PLACEHOLDER.findall(template):
            if name not in allowed:
                known = " ".join(f"{{{known}}}" for known in allowed)
                raise ValueError(f"can hold {known}, not {{{name}}}{suggestion(name, allowed)}")
        return template

    return check


TopicTemplate = Annotated[str, AfterValidator(_template("topic", "band", "group"))]
GroupTemplate = Annotated[str, AfterValidator(_template("group"))]


class Input(Section):
    # A time always has a zone: UTC, unless one is written.
    start: Annotated[Literal["earliest", "latest"] | datetime, BeforeValidator(_start)] = "earliest"


class Output(Section):
    routes: dict[str, TopicTemplate] = Field(default_factory=dict)
    max_topics: Annotated[int, Field(ge=1)] | None = None
    value: Literal["original", "decision"] = "original"
    unrouted: GroupTemplate = "{group}.unrouted"
    dead_letter: GroupTemplate = "{group}.dead-letter"
