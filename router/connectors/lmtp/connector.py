"""A listener for LMTP and SMTP as a source."""

from router.connectors.base import Source
from router.connectors.connector import Connector, OpenState
from router.connectors.lmtp.settings import Settings


class LmtpConnector(Connector[Settings]):
    schema = Settings
    source_keys = ("lmtp",)
    uses_up_messages = True

    def open_source(self, state: OpenState, *, once: bool) -> Source:
        from router.connectors.lmtp.source import LmtpSource

        return LmtpSource(self.settings, once=once)


CONNECTOR = LmtpConnector
