"""A mailbox as a source, and its folders as a sink."""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from typing import TextIO
from urllib.parse import quote

from router.config.mistakes import Mistake
from router.connectors.base import Follower, Sink, Source, Wanted
from router.connectors.connector import Connector, OpenState
from router.connectors.imap.settings import ADDRESSING, Settings
from router.pipeline.envelope import Outgoing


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
