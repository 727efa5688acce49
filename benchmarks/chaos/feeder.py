"""Numbered messages, with bad records among them, from an independent client."""

import random
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from confluent_kafka import Producer

from tests.support.kafka import Client, unique

PARTITIONS = 6
OUTPUT_LIMIT = 100_000
CYCLE = 2000  # any run of this many messages holds each kind of bad record
SURGE_SECONDS = 1.0

_TICK_SECONDS = 0.1
_SURGE_TICKS = round(SURGE_SECONDS / _TICK_SECONDS)


def record(number: int, ordinary: Callable[[int], bytes]) -> dict[str, Any]:
    """In a cycle: one too large for any output, five tombstones, five empty and ten binary."""
    kind = number % CYCLE
    value: bytes | None
    if kind == 1000:
        value = random.Random(number).randbytes(OUTPUT_LIMIT).hex().encode()
    elif kind % 400 == 1:
        value = None
    elif kind % 400 == 2:
        value = b""
    elif kind % 200 == 3:
        value = b"\x89PNG\r\n\x1a\n" + random.Random(number).randbytes(300)
    else:
        value = ordinary(number)
    key = b"key-%d" % (number % 997) if number % 2 else None
    return {"key": key, "value": value, "headers": [("number", b"%d" % number)]}


class Feeder:
    """Fills a new topic from a thread: `rate` messages a second, and surges on top of that."""

    def __init__(
        self, kafka: Client, ordinary: Callable[[int], bytes], rate: int, pause: float = 0.5
    ) -> None:
        """The steady messages go in bursts, `pause` seconds apart."""
        # With the broker's timestamps, the feeder's own retries do not count as the router's delay.
        self.topic = kafka.create(
            unique("inbox"), PARTITIONS, {"message.timestamp.type": "LogAppendTime"}
        )
        self.sent = 0
        self._ordinary, self._rate, self._pause = ordinary, rate, pause
        self._producer = Producer(
            kafka.options(
                enable_idempotence=True,
                message_timeout_ms=0,
                socket_timeout_ms=5000,
                reconnect_backoff_max_ms=500,
                topic_metadata_refresh_interval_ms=1000,
                sticky_partitioning_linger_ms=0,
            )
        )
        self._surges: deque[int] = deque()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._feed, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def surge(self, count: int) -> None:
        self._surges.extend([-(-count // _SURGE_TICKS)] * _SURGE_TICKS)

    def probe(self) -> None:
        """Sends a few messages now: enough to reach every partition, as a rule."""
        self._surges.append(10 * PARTITIONS)

    def finish(self) -> None:
        self._stopping.set()
        self._thread.join()
        if unsent := self._producer.flush(120):
            raise RuntimeError(f"the cluster never took {unsent} of the inputs")

    def _feed(self) -> None:
        while self._surges or not self._stopping.is_set():
            if self._surges:
                self._send(self._surges.popleft())
                time.sleep(_TICK_SECONDS)
            elif self._idle():
                self._send(round(self._rate * self._pause))

    def _idle(self) -> bool:
        """Waits for the next burst. False if a surge cuts the wait short."""
        deadline = time.monotonic() + self._pause
        while not self._surges and time.monotonic() < deadline:
            time.sleep(0.05)
        return not self._surges

    def _send(self, count: int) -> None:
        for _ in range(count):
            self._producer.produce(self.topic, **record(self.sent, self._ordinary))
            self.sent += 1
        self._producer.poll(0)
