"""The mail listener's own metrics."""

from typing import Literal, get_args

from prometheus_client import Counter, Gauge

Outcome = Literal["accepted", "deferred", "too_large"]

_MESSAGES = Counter("router_lmtp_messages", "Messages by their answer", ["group", "outcome"])
_CONNECTIONS = Gauge("router_lmtp_connections", "Connections that are open", ["group"])
_TURNED_AWAY = Counter("router_lmtp_turned_away", "Connections over the limit", ["group"])


class ListenerMetrics:
    def __init__(self, group: str) -> None:
        self.messages = {outcome: _MESSAGES.labels(group, outcome) for outcome in get_args(Outcome)}
        self.connections = _CONNECTIONS.labels(group)
        self.turned_away = _TURNED_AWAY.labels(group)
