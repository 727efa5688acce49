"""A running process between two sets of topics, and the loads that are put on it."""

import struct
import subprocess
import time
from collections.abc import Sequence
from itertools import cycle, islice

from confluent_kafka import Consumer, Message, Producer, TopicPartition

from benchmarks.kafka.usage import cpu_seconds
from tests.support.kafka import Broker, unique

PARTITIONS = 4
_SENT = struct.Struct("d")
_WARM_UP_SECONDS = 1.0


class Contender:
    """It reads `inbox` as `group`, and writes to topics whose names begin with the group's."""

    process: subprocess.Popen[bytes]

    def __init__(self, broker: Broker, raws: Sequence[bytes]) -> None:
        self._broker, self._raws = broker, raws
        self.group = unique("bench")
        self.inbox = broker.create(unique("inbox"), PARTITIONS)
        self._offsets = 0

    def drain_backlog(self, count: int) -> float:
        """The CPU seconds that it takes. One transaction makes the whole backlog appear at once."""
        options = self._broker.options(transactional_id=self.inbox, linger_ms=20)
        producer = Producer(options)
        producer.init_transactions()
        producer.begin_transaction()
        for number, raw in enumerate(islice(cycle(self._raws), count)):
            producer.produce(self.inbox, raw, partition=number % PARTITIONS)
            if number % 20_000 == 0:
                producer.flush()
        producer.flush()
        before = cpu_seconds(self.process.pid)
        producer.commit_transaction()
        self._offsets += count + PARTITIONS  # each partition ends with the transaction's marker
        self._await_commit()
        return cpu_seconds(self.process.pid) - before

    def latencies(self, rate: int, seconds: float, *, watched: bool = True) -> list[float]:
        """From handing a message to the producer until each of its outputs is read, in seconds.

        Unless `watched`, nobody reads meanwhile, and the time ends when the broker has the output.
        """
        # With more in flight, single-record requests queue up at the broker before any contender.
        producer = Producer(self._broker.options(linger_ms=0, max_in_flight=1))
        producer.list_topics(self.inbox)
        consumer, places = self._output_reader()
        start, sent, found = time.time(), 0, []
        total, raws = int(rate * (seconds + _WARM_UP_SECONDS)), cycle(self._raws)

        def note(record: Message, arrived: float) -> None:
            [began] = _SENT.unpack(record.headers()[0][1])
            if began >= start + _WARM_UP_SECONDS:
                found.append(arrived - began)

        consumer.assign(places if watched else [])
        while (now := time.time()) < start + total / rate + 1:
            if sent < total and now >= start + sent / rate:
                stamp = [("sent", _SENT.pack(now))]
                producer.produce(self.inbox, next(raws), partition=sent % PARTITIONS, headers=stamp)
                sent += 1
            elif record := consumer.poll(0.001):
                note(record, time.time())
        producer.flush()
        if not watched:
            consumer.assign(places)
            while record := consumer.poll(1):
                note(record, (record.timestamp()[1] + 0.5) / 1000)  # the broker rounds it down
        consumer.close()
        self._offsets += total
        self._await_commit()
        if len(found) < 0.99 * rate * seconds:
            raise RuntimeError(f"only {len(found)} outputs came within a second of the last input")
        return found

    def _output_reader(self) -> tuple[Consumer, list[TopicPartition]]:
        # Its default pauses of up to a second would be counted as the contender's latency.
        eager = {"fetch_wait_max_ms": 20, "fetch_queue_backoff_ms": 1, "fetch_error_backoff_ms": 1}
        consumer = Consumer(self._broker.options(group_id=unique("reader"), **eager))
        places = [
            TopicPartition(topic, number)
            for topic, count in self._broker.topics().items()
            for number in range(count)
            if topic.startswith(self.group)
        ]
        for place in places:
            place.offset = consumer.get_watermark_offsets(place, timeout=30)[1]
        return consumer, places

    def _await_commit(self) -> None:
        deadline = time.monotonic() + 150
        # A transaction's marker may be the one offset that is not committed.
        while self._committed() < self._offsets - PARTITIONS:
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.process.args!r} did not get through its input")
            time.sleep(0.1)

    def _committed(self) -> int:
        return sum(filter(None, self._broker.committed(self.group, self.inbox)))
