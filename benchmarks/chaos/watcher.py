"""A consumer downstream of a fleet, which notes the delays and repeats that it sees."""

import threading
import time
from collections import Counter, defaultdict
from typing import Self

from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition

from benchmarks.chaos.audit import Identity
from benchmarks.chaos.feeder import PARTITIONS
from tests.support.kafka import Client, unique


class Watcher:
    """What it sees is charged to the fault that `blame` names at that moment."""

    def __init__(self, kafka: Client, outputs: list[str]) -> None:
        self.blame = ""
        self.repeats: Counter[str] = Counter()
        self.longest_stall: defaultdict[str, float] = defaultdict(float)
        self.seen: set[Identity] = set()
        self._newest = [-1] * PARTITIONS  # the highest number seen from each input partition
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        # It must find a new leader quickly, or its own delay would count as the router's.
        self._consumer = Consumer(
            kafka.options(
                group_id=unique("watcher"),
                enable_auto_commit=False,
                isolation_level="read_committed",
                auto_offset_reset="earliest",
                socket_timeout_ms=2000,
                reconnect_backoff_max_ms=500,
                topic_metadata_refresh_interval_ms=1000,
            )
        )
        counts = kafka.topics()
        self._consumer.assign(
            [TopicPartition(t, n, OFFSET_BEGINNING) for t in outputs for n in range(counts[t])]
        )

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        self._consumer.close()

    def has_passed(self, number: int) -> bool:
        """Whether every input partition has delivered a message with this number or a later one."""
        return min(self._newest) >= number

    def _watch(self) -> None:
        while not self._stopping.is_set():
            for record in self._consumer.consume(5000, 0.1):
                if not record.error():
                    self._note(record)

    def _note(self, record: Message) -> None:
        headers = dict(record.headers())
        source, number = identity = headers["router.source"].decode(), int(headers["number"])
        if identity in self.seen:
            self.repeats[self.blame] += 1
            return
        self.seen.add(identity)
        delay = time.time() - int(headers["router.timestamp"]) / 1000
        self.longest_stall[self.blame] = max(self.longest_stall[self.blame], delay)
        partition = int(source.split("/")[1])
        self._newest[partition] = max(self._newest[partition], number)
