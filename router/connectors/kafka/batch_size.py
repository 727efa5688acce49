"""How many bytes of input may be fetched and not yet acknowledged.

They must be published within a transaction's timeout, and before a rebalance stops
waiting. Under a quota or over a slow link, that is far less than a full batch.
"""

import time

from router.connectors.kafka.quota import Quota

_LEAST, _FIRST, _MOST = 32 << 10, 256 << 10, 128 << 20
_AIM_SECONDS, _SLOW_SECONDS = 3.0, 10.0
_CALM_SECONDS = 10.0  # a broker measures a client's rate over about this long


class BatchSizer:
    def __init__(self, quota: Quota, *, has_window: bool) -> None:
        """A priority window is cut short only once that has proved necessary."""
        self._quota = quota
        self._limit = _MOST if has_window else _FIRST
        self._in_flight = 0
        self._taken_at = 0.0

    @property
    def room(self) -> int:
        return self._limit - self._in_flight

    def take(self, size: int) -> None:
        """Call it for an empty batch too, so that a window's waiting does not count as slowness."""
        self._in_flight += size
        self._taken_at = time.monotonic()

    def settle(self) -> None:
        """All that was in flight is acknowledged or released."""
        size, self._in_flight = self._in_flight, 0
        now, paused_until = time.monotonic(), self._quota.paused_until
        seconds = max(now, paused_until) - self._taken_at
        is_throttled = now - paused_until < _CALM_SECONDS
        if size and seconds > (_AIM_SECONDS if is_throttled else _SLOW_SECONDS):
            self._limit = max(_LEAST, int(size * _AIM_SECONDS / seconds))
        elif 2 * size > self._limit and not is_throttled:
            self._limit = min(2 * self._limit, _MOST)
