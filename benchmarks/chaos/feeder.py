"""Numbered messages at a steady rate, with bad records among them, from an independent client."""

import random
import threading
import time
from collections.abc import Callable
from typing import Any

from confluent_kafka import Producer

from tests.support.kafka import Broker

INPUT_LIMIT = 2_000_000
OUTPUT_LIMIT = 200_000


def record(number: int, ordinary: Callable[[int], bytes]) -> dict[str, Any]:
    """Of 2,000: one too large for any output, five tombstones, five empty and ten binary."""
    chance = random.Random(number)
    kind = number % 2000
    value: bytes | None
    if kind == 1000:
        value = chance.randbytes(OUTPUT_LIMIT).hex().encode()
    elif kind % 400 == 1:
        value = None
    elif kind % 400 == 2:
        value = b""
    elif kind % 200 == 3:
        value = b"\x89PNG\r\n\x1a\n" + chance.randbytes(300)
    else:
        value = ordinary(number)
    key = b"key-%d" % chance.randrange(1000) if number % 2 else None
    return {"key": key, "value": value, "headers": [("number", b"%d" % number)]}


class Feeder:
    """It goes straight to the broker, and outlasts its restarts."""

    def __init__(self, broker: Broker, topic: str, ordinary: Callable[[int], bytes]) -> None:
        self._topic, self._ordinary = topic, ordinary
        self._producer = Producer(
            broker.options(
                enable_idempotence=True,
                message_timeout_ms=0,
                reconnect_backoff_max_ms=500,
                sticky_partitioning_linger_ms=0,
            )
        )
        self._thread: threading.Thread | None = None
        self.sent = 0

    def send(self, count: int, rate: float) -> None:
        """Returns once the last lot is sent, and sends this one in the background."""
        if self._thread:
            self._thread.join()
        self._thread = threading.Thread(target=self._pace, args=(count, rate), daemon=True)
        self._thread.start()

    def finish(self) -> None:
        if self._thread:
            self._thread.join()
        if unsent := self._producer.flush(120):
            raise RuntimeError(f"the broker never took {unsent} of the inputs")

    def _pace(self, count: int, rate: float) -> None:
        start = time.monotonic()
        for index in range(count):
            if (early := start + index / rate - time.monotonic()) > 0.002:
                time.sleep(early)
                self._producer.poll(0)
            self._producer.produce(self._topic, **record(self.sent, self._ordinary))
            self.sent += 1
