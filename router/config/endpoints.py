"""Where messages come from and go to."""

from datetime import datetime
from pathlib import Path
from typing import Literal

from router.config.feeds import Feeds
from router.config.imap import ImapInput, ImapOutput
from router.config.lmtp import Lmtp
from router.config.section import Section


class Input(Section):
    topics: tuple[str, ...] = ()
    pattern: str | None = None
    directory: Path | None = None
    feeds: Feeds | None = None
    imap: ImapInput | None = None
    lmtp: Lmtp | None = None
    start: Literal["earliest", "latest"] | datetime = "earliest"


class Output(Section):
    topic: str = "routed.{topic}"
    directory: Path | None = None
    atom: bool = False
    imap: ImapOutput | None = None
    routes: dict[str, str] = {}
    max_topics: int | None = None
    value: Literal["original", "decision"] = "original"
    unrouted: str = "{group}.unrouted"
    dead_letter: str = "{group}.dead-letter"
    spool: Path | None = None
