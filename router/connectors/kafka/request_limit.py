"""How large a request the brokers take.

A broker that finds a request too large hangs up and gives no reason, so the limit is learned.
"""

from collections import Counter

import structlog

from router.connectors.kafka.connection import Address

log = structlog.get_logger()

_LARGEST = 64 << 20  # Kafka's own limit is 100 MB
_ALWAYS_TAKEN = 16 << 10
_HANG_UPS = 3  # in a row, each on a connection that the broker had just accepted


class RequestLimit:
    def __init__(self, usual: int) -> None:
        self.usual = usual  # requests are filled up to this
        self.largest = _LARGEST  # for a record that goes alone
        self._largest_taken = _ALWAYS_TAKEN
        self._hang_ups = Counter[Address]()

    def taken(self, broker: Address, size: int) -> None:
        self._largest_taken = max(self._largest_taken, size)
        self._hang_ups.pop(broker, None)

    def is_cause_of_hang_up(self, broker: Address, size: int, *, is_one_record: bool) -> bool:
        """If so, the limit has been lowered."""
        if size <= self._largest_taken:
            return False
        self._hang_ups[broker] += 1
        if self._hang_ups[broker] < _HANG_UPS:
            return False
        del self._hang_ups[broker]
        if is_one_record:
            self.largest = min(self.largest, size - 1)
            self.usual = min(self.usual, self.largest)
        else:
            self.usual = min(self.usual, size // 2)
        log.warning(
            "the broker hangs up on requests this large; see its socket.request.max.bytes",
            broker=str(broker),
            bytes=size,
        )
        return True
