"""A listener for LMTP and SMTP as a source, and where it listens."""

import re
from typing import Annotated, Literal

from pydantic import Field, model_validator

from router.config import endpoints, settings
from router.config.section import OneOrMore, Section
from router.connectors.base import Source
from router.connectors.connector import Connector, OpenState

_ADDRESS = re.compile(r"(?:(?:\[(.+)\]|([^:]+)):)?([0-9]+)")


class Lmtp(Section):
    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 2424  # 0: any free port
    protocol: Literal["auto", "lmtp", "smtp"] = "auto"  # auto: the client's greeting decides
    recipients: Annotated[tuple[str, ...], OneOrMore] = ()  # addresses or domains; empty: all
    max_bytes: Annotated[int, Field(ge=1)] = 64 << 20
    max_connections: Annotated[int, Field(ge=1)] = 100
    timeout_seconds: Annotated[float, Field(gt=0)] = 30  # for the sink to take a message

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: object) -> object:
        if not isinstance(value, str | int):
            return value
        if not (address := _ADDRESS.fullmatch(str(value).strip())):
            raise ValueError("must be a port, host:port, or a section of `key: value` lines")
        host = address[1] or address[2]
        return {"port": address[3]} | ({"host": host} if host else {})


class Input(endpoints.Input):
    lmtp: Lmtp | None = None


class Settings(settings.Settings):
    input: Input = Field(default_factory=Input)


class LmtpConnector(Connector[Settings]):
    schema = Settings
    source_keys = ("lmtp",)
    uses_up_messages = True

    def open_source(self, state: OpenState, *, once: bool) -> Source:
        from router.connectors.lmtp.source import LmtpSource

        return LmtpSource(self.settings, once=once)


CONNECTOR = LmtpConnector
