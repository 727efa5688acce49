"""The pauses that brokers ask of a client that is over its quota."""

import asyncio
import math
import time

import structlog

from router.connectors.kafka import metrics
from router.connectors.kafka.connection import Address

log = structlog.get_logger()

_LOG_EVERY_SECONDS = 60.0


class Quota:
    """Each kind of request is paused apart, so that a quota on writing delays no heartbeat."""

    def __init__(self, group: str) -> None:
        self._group = group
        self._pauses: dict[tuple[Address, int], float] = {}  # when each ends
        self._logged_at = -math.inf
        self.paused_until = -math.inf  # the end of the longest

    def throttle(self, broker: Address, api_key: int, seconds: float) -> None:
        now = time.monotonic()
        self._pauses[broker, api_key] = end = now + seconds
        metrics.THROTTLED.labels(self._group).inc(max(0, end - max(now, self.paused_until)))
        self.paused_until = max(self.paused_until, end)
        if now - self._logged_at > _LOG_EVERY_SECONDS:
            self._logged_at = now
            log.warning("a quota is slowing the router", broker=str(broker), seconds=seconds)

    async def wait(self, api_key: int, broker: Address | None = None) -> None:
        """Until this broker, or else every broker, takes that kind of request again."""
        ends = [
            end
            for (at, key), end in self._pauses.items()
            if key == api_key and broker in (at, None)
        ]
        if (seconds := max(ends, default=0.0) - time.monotonic()) > 0:
            await asyncio.sleep(seconds)
