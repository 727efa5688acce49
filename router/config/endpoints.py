"""Where messages come from and go to."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from router.config.feeds import Feeds
from router.config.imap import ImapInput, ImapOutput
from router.config.lmtp import Lmtp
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


def _regular_expression(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error.msg}") from None
    return pattern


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
    topics: Annotated[tuple[str, ...], OneOrMore] = ()
    pattern: Annotated[str, Field(min_length=1), AfterValidator(_regular_expression)] | None = None
    directory: Path | None = None
    feeds: Feeds | None = None
    imap: ImapInput | None = None
    lmtp: Lmtp | None = None
    # A time always has a zone: UTC, unless one is written.
    start: Annotated[Literal["earliest", "latest"] | datetime, BeforeValidator(_start)] = "earliest"

    @property
    def given(self) -> list[str]:
        """The keys that each name a source. A daemon needs exactly one."""
        keys = "topics", "pattern", "directory", "feeds", "imap", "lmtp"
        return [key for key in keys if getattr(self, key) not in (None, ())]

    @property
    def is_kafka(self) -> bool:
        return bool(self.topics or self.pattern)


class Output(Section):
    topic: TopicTemplate = "routed.{topic}"
    directory: Path | None = None
    atom: bool = False
    imap: ImapOutput | None = None
    routes: dict[str, TopicTemplate] = Field(default_factory=dict)
    max_topics: Annotated[int, Field(ge=1)] | None = None
    value: Literal["original", "decision"] = "original"
    unrouted: GroupTemplate = "{group}.unrouted"
    dead_letter: GroupTemplate = "{group}.dead-letter"
    spool: Path | None = None

    @property
    def given(self) -> list[str]:
        """The keys that each name a sink. With none, the default Kafka topics are meant."""
        written = ["topic"] if "topic" in self.model_fields_set else []
        return written + [key for key in ("directory", "imap") if getattr(self, key) is not None]

    @property
    def is_kafka(self) -> bool:
        return self.directory is None and self.imap is None
