"""A confluent-kafka consumer of the inputs. The daemons must miss nothing that it gets."""

import threading
import time
from typing import Self

from confluent_kafka import Consumer

from benchmarks.chaos.audit import Identity, identity_of
from tests.support.kafka import Client, unique


class Witness:
    def __init__(self, kafka: Client, inputs: list[str]) -> None:
        self.records: set[Identity] = set()  # those that have a value
        self._heard_at = time.monotonic()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        options = kafka.options(
            group_id=unique("witness"),
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            socket_timeout_ms=2000,
            reconnect_backoff_max_ms=500,
            topic_metadata_refresh_interval_ms=1000,
        )
        self._consumer = Consumer(options)
        self._consumer.subscribe(inputs)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.finish()
        self._consumer.close()

    def finish(self) -> None:
        """Returns once it has had nothing new for a second."""
        self._stopping.set()
        self._thread.join()

    def _watch(self) -> None:
        while not self._stopping.is_set() or time.monotonic() - self._heard_at < 1:
            for record in self._consumer.consume(5000, 0.1):
                if not record.error() and record.value() is not None:
                    self.records.add(identity_of(record))
                    self._heard_at = time.monotonic()
