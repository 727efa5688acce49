"""A mailbox as a source, and its folders as a sink. Every command imports this file."""

import asyncio
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self, TextIO
from urllib.parse import quote, unquote

from pydantic import AfterValidator, Field, SecretStr, model_validator

from router.config import endpoints, settings
from router.config.mistakes import Mistake
from router.config.section import OneOrMore, Section
from router.config.security import Command
from router.connectors.base import Follower, Sink, Source, Wanted
from router.connectors.connector import Connector, OpenState
from router.pipeline.envelope import Outgoing
from router.pipeline.route.table import Addressing, Naming

MOVED_IN = "imap.moved_in", b""  # a header by which the source tells the sink
SPAM = "imap.spam", b""  # likewise
POLL_SECONDS = 60.0
ADDRESSING = Addressing(
    "imap",
    Naming(is_legal=lambda it: not re.search("[\0\r\n]", it), rules="a mailbox's name is one line"),
    moves=True,
    shows_messages=True,
)
_PORTS = {"imaps": 993, "imap": 143}
_ADDRESS = re.compile(
    r"(?P<scheme>imaps?)://(?P<user>[^/?]+)@"
    r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<host>(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?))"
    r"(?::(?P<port>[0-9]{1,5}))?(?:/(?P<folder>[^?]*))?(?:\?(?P<query>.*))?",
    re.IGNORECASE,
)


class Address(NamedTuple):
    scheme: str
    user: str
    host: str
    port: int
    folder: str  # with / between its levels; empty when none is given
    query: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """The ValueError never quotes the text, in which someone may have put a password."""
        found = _ADDRESS.fullmatch(text.strip())
        if not found or not unquote(found["user"]).isprintable():
            raise ValueError("must look like imaps://user@host, or imaps://user@host:993/Folder")
        if ":" in found["user"]:
            raise ValueError("must not hold a password; write a colon in a user's name as %3A")
        scheme = found["scheme"].lower()
        port = int(found["port"] or _PORTS[scheme])
        if not 0 < port < 65536:
            raise ValueError("needs a port from 1 to 65535")
        host = (found["ipv6"] or found["host"]).lower()
        folder = unquote(found["folder"] or "").strip("/")
        return cls(scheme, unquote(found["user"]), host, port, folder, found["query"] or "")

    @property
    def account(self) -> str:
        """The same on either of the usual ports, so that progress survives a switch."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        port = "" if self.port in _PORTS.values() else f":{self.port}"
        return f"{quote(self.user.lower(), safe='@+')}@{host}{port}"


def _address(text: str) -> str:
    if Address.parse(text).query:
        raise ValueError("takes no ?options here: write them as keys beside it")
    return text


class Account(Section):
    address: Annotated[str, AfterValidator(_address)] | None = None
    password: SecretStr | None = None
    password_file: Path | None = None
    token_command: Command | None = None
    ca_file: Path | None = None  # the system's authorities when absent

    @property
    def location(self) -> Address:
        return Address.parse(self.address or "")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        secrets = sum(map(bool, (self.password, self.password_file, self.token_command)))
        if self.address is None and (secrets or self.ca_file):
            raise ValueError("needs an address, such as imaps://user@host")
        if self.address is not None and secrets != 1:
            raise ValueError("takes one of password, password_file and token_command")
        return self


class ImapInput(Account):
    address: Annotated[str, AfterValidator(_address)]
    # RFC 2177 lets a server end an IDLE after 30 minutes.
    poll_seconds: Annotated[float, Field(ge=0.1, le=1500)] = POLL_SECONDS


class ImapOutput(Account):
    """Without an address, the input's account is meant."""

    dry_run: bool = True
    action: Literal["move", "label"] = "move"
    keywords: Annotated[tuple[Literal["topic", "band"], ...], OneOrMore] | None = None
    leave: Annotated[tuple[Literal["flagged", "unread", "recent", "urgent"], ...], OneOrMore] = ()
    recent_hours: Annotated[float, Field(gt=0)] = 24.0
    file_moved_in: bool = False

    @property
    def keywords_in_force(self) -> tuple[str, ...]:
        if self.keywords is not None:
            return self.keywords
        return ("topic",) if self.action == "label" else ()


class Input(endpoints.Input):
    imap: ImapInput | None = None


class Output(endpoints.Output):
    imap: ImapOutput | None = None

    @property
    def high_is_urgent(self) -> bool:
        """A flag is the only priority that every mail program shows."""
        return self.imap is not None


class Settings(settings.Settings):
    input: Input = Field(default_factory=Input)
    output: Output = Field(default_factory=Output)

    @property
    def filing_account(self) -> Account:
        if (output := self.output.imap) and output.address:
            return output
        assert self.input.imap is not None
        return self.input.imap

    @property
    def filing_root(self) -> str:
        """The folder that holds the topics' folders, or "" for the top."""
        output = self.output.imap
        return output.location.folder if output and output.address else ""

    @property
    def moves_mail(self) -> bool:
        """Whether the input is in the output's account. Otherwise its messages are appended."""
        source, account = self.input.imap, self.filing_account
        return source is not None and source.location.account == account.location.account

    @property
    def mail_poll_seconds(self) -> float:
        return self.input.imap.poll_seconds if self.input.imap else POLL_SECONDS

    @property
    def is_dry_run(self) -> bool:
        return self.output.imap is not None and self.output.imap.dry_run


def accounts(configured: settings.Settings | None) -> list[Account]:
    """Those that the configuration can log in to."""
    if not isinstance(configured, Settings):
        return []
    return [it for it in (configured.input.imap, configured.output.imap) if it and it.address]


class ImapConnector(Connector[Settings]):
    schema = Settings
    source_keys = sink_keys = ("imap",)
    addressing = ADDRESSING

    def open_source(self, state: OpenState, *, once: bool) -> Source:
        from router.connectors.imap.source import ImapSource

        return ImapSource(self.settings, state(), once=once)

    def open_sink(self, state: OpenState) -> Sink:
        from router.connectors.imap.sink import ImapSink

        if self.is_dry_run:
            return self.open_dry_run(state, None)
        return ImapSink(self.settings, state())

    def open_dry_run(self, state: OpenState, terminal: TextIO | None) -> Sink:
        from router.connectors.imap.sink import DryRunSink

        return DryRunSink(self.settings, state(), terminal)

    def as_data(self, *, with_filed: bool) -> list[str]:
        assert self.settings.input.imap is not None
        account = "/".join(self.settings.input.imap.address.split("/")[:3])
        watched = quote(self.settings.input.imap.location.folder or "INBOX")
        return [f"{account}?include={watched}" + "&include=*" * with_filed]

    def follower(self, wanted: Wanted) -> Follower:
        from router.connectors.imap.filed_mail import JournalFollower

        return JournalFollower(self.settings, wanted)

    def find(self, message_ids: Collection[str]) -> Iterable[tuple[str, bytes]]:
        from router.connectors.imap.filed_mail import with_ids

        return with_ids(self.settings, message_ids)

    @property
    def offers_resending(self) -> bool:
        return bool(self.settings.output.imap and self.settings.output.imap.action == "move")

    async def resend(self, outgoing: Sequence[Outgoing]) -> None:
        from router.connectors.imap.filed_mail import refile

        await asyncio.to_thread(refile, outgoing, self.settings)

    @property
    def is_dry_run(self) -> bool:
        return self.settings.is_dry_run

    def mistakes(self, destinations: Sequence[str]) -> Iterable[Mistake]:
        if (output := self.settings.output).imap is None:
            return
        if output.imap.address is None and self.settings.input.imap is None:
            yield Mistake(("output", "imap"), "needs an address, since the input is not a mailbox")
        if output.value != "original":
            yield Mistake(("output", "value"), "must be original: a mailbox holds mail")

    def probe(self, destinations: Sequence[str]) -> Iterable[str]:
        from router.connectors.imap.sink import probe

        return probe(self.settings, destinations)


CONNECTOR = ImapConnector
