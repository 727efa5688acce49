"""A watched directory as a source, and a folder for each topic as a sink."""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

from router.config.mistakes import Mistake
from router.connectors.base import Sink, Source
from router.connectors.connector import Connector, OpenState
from router.connectors.directory.checks import directory_mistakes
from router.connectors.directory.settings import Settings, addressing, follows_corrections
from router.pipeline.envelope import Outgoing
from router.pipeline.route.names import Addressing

if TYPE_CHECKING:
    from router.connectors.tailing import Follower, Wanted


class DirectoryConnector(Connector[Settings]):
    schema = Settings
    source_keys = sink_keys = ("directory",)

    def open_source(self, state: OpenState, *, once: bool) -> Source:
        from router.connectors.directory.source import DirectorySource

        return DirectorySource(self.settings, state(), once=once)

    def open_sink(self, state: OpenState) -> Sink:
        from router.connectors.directory.atom import AtomSink
        from router.connectors.directory.refiling import RefilingSink
        from router.connectors.directory.sink import DirectorySink

        assert self.settings.output.directory is not None
        sink: Sink = DirectorySink(self.settings.output.directory)
        if self.settings.output.atom:
            sink = AtomSink(sink, self.settings, state())
        return RefilingSink(sink, self.settings) if follows_corrections(self.settings) else sink

    @property
    def addressing(self) -> Addressing:
        return addressing(self.settings)

    def mistakes(self, destinations: Sequence[str]) -> Iterable[Mistake]:
        return directory_mistakes(self.settings, destinations)

    def follower(self, wanted: "Wanted") -> "Follower":
        from router.connectors.directory.tail import DirectoryFollower

        assert self.settings.output.directory is not None
        return DirectoryFollower(self.settings.output.directory, self.settings, wanted)

    def find(self, message_ids: Collection[str]) -> Iterable[tuple[str, bytes]]:
        from router.connectors.directory.layout import all_stored

        root, holds_decisions = (
            self.settings.output.directory,
            self.settings.output.value == "decision",
        )
        if root is None or holds_decisions or not root.is_dir():
            return ()
        return [(it, path.read_bytes()) for it, path in reversed(all_stored(root, message_ids))]

    async def resend(self, outgoing: Sequence[Outgoing]) -> None:
        from router.connectors.directory.sink import DirectorySink

        assert self.settings.output.directory is not None
        if not follows_corrections(self.settings):  # or else the daemon moves it
            await DirectorySink(self.settings.output.directory).publish(outgoing)

    def forwarding_destination(self) -> str:
        return ""  # the directory itself


CONNECTOR = DirectoryConnector
