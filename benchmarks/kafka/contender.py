"""A running process between two sets of topics, and the loads that are put on it."""

import os
import struct
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

from confluent_kafka import Consumer, Message, Producer, TopicPartition

from benchmarks.kafka.usage import cpu_seconds
from tests.support.daemon import Daemon, write_config
from tests.support.kafka import Broker, headers, unique
from tests.support.needs import ROOT

PARTITIONS = 4
QUIX = "quixstreams==3.28.1"
_APPEND_TIME = {"message.timestamp.type": "LogAppendTime"}
_SENT = struct.Struct("d")
_WARM_UP_SECONDS, _LATE_SECONDS = 1.0, 2.0


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


class Contender:
    """It reads `inbox` as `group`, and writes to topics whose names begin with the group's."""

    process: subprocess.Popen[bytes]

    def __init__(self, broker: Broker, raws: Sequence[bytes], partitions: int = PARTITIONS) -> None:
        self._broker, self._raws, self._partitions = broker, raws, partitions
        self.group = unique("bench")
        self.inbox = broker.create(unique("inbox"), partitions, _APPEND_TIME)
        self._offsets = 0

    @contextmanager
    def as_daemon(self, folder: Path, model: Path, **keys: Any) -> Iterator[Daemon]:
        """`keys` are settings other than the defaults."""
        kafka = {"bootstrap_servers": self._broker.address, "group_id": self.group}
        (own := folder / self.group).mkdir()
        config = write_config(
            own,
            model=model.absolute(),
            kafka=kafka | keys.pop("kafka", {}),
            input={"topics": [self.inbox]},
            output=keys.pop("output", {"topic": "{group}.{topic}"}),
            metrics={"port": 0},
            **keys,
        )
        with Daemon(config) as daemon:
            self.process = daemon.ready().process
            yield daemon

    @contextmanager
    def as_passthrough(self, topics: Iterable[str]) -> Iterator[None]:
        """With several topics, each record goes to those that its header `to` names."""
        names = [f"{self.group}.{topic}" for topic in topics]
        self._broker.create_all(names, PARTITIONS if len(names) == 1 else 1)
        with self._running("passthrough", names if len(names) == 1 else []):
            yield

    @contextmanager
    def as_quix(self, fasttext_model: Path, topics: Iterable[str]) -> Iterator[None]:
        self._broker.create_all([f"{self.group}.{topic}" for topic in topics])
        with self._running("quix", [str(fasttext_model)], PYTHONPATH=str(_quix_packages())):
            yield

    @contextmanager
    def _running(self, peer: str, arguments: list[str], **environment: str) -> Iterator[None]:
        program = [sys.executable, "-m", f"benchmarks.kafka.{peer}", self._broker.address]
        line = [*program, self.group, self.inbox, *arguments]
        with subprocess.Popen(line, cwd=ROOT, env=os.environ | environment) as process:
            self.process = process
            try:
                yield
            finally:
                process.kill()

    def drain_backlog(self, count: int) -> Cost:
        """One transaction makes the whole backlog appear at once."""
        options = self._broker.options(transactional_id=self.inbox, linger_ms=20)
        producer = Producer(options)
        producer.init_transactions()
        producer.begin_transaction()
        for number, raw in enumerate(islice(cycle(self._raws), count)):
            producer.produce(self.inbox, raw, partition=number % self._partitions)
            if number % 20_000 == 0:
                producer.flush()
        producer.flush()
        before = cpu_seconds(self.process.pid)
        producer.commit_transaction()
        started = time.monotonic()
        self._offsets += count + self._partitions  # each ends with the transaction's marker
        self._await_commit()
        return Cost(time.monotonic() - started, cpu_seconds(self.process.pid) - before)

    def drain_compressed(self) -> None:
        """Each message once, in a zstd batch of its own."""
        self._broker.produce(self.inbox, self._raws, compression_type="zstd")
        self._offsets += len(self._raws) + self._partitions
        self._await_commit()

    def repeats(self) -> int:
        """How many outputs are in a topic more than once."""
        outputs = [topic for topic in self._broker.topics() if topic.startswith(self.group)]
        seen = [(it.topic(), headers(it)["router.source"]) for it in self._broker.stream(*outputs)]
        return len(seen) - len(set(seen))

    def latencies(
        self, rate: int, seconds: float, topics: Sequence[bytes] = (b"",), *, stored: bool = False
    ) -> list[float]:
        """From handing a message to the producer until each of its outputs is read, in seconds.

        `topics` has the header `to` for each message. With `stored`, which only the daemon allows,
        the time starts when the broker has the input, and so leaves out the producer's own queue.
        """
        # With more in flight, single-record requests queue up at the broker before any contender.
        producer = Producer(self._broker.options(linger_ms=0, max_in_flight=1))
        producer.list_topics(self.inbox)
        consumer, ends = self._output_reader()
        start, sent, found = time.time(), 0, []
        total = int(rate * (seconds + _WARM_UP_SECONDS))
        raws, destinations = cycle(self._raws), cycle(topics)

        def note(record: Message, arrived: float) -> None:
            [began] = _SENT.unpack(record.headers()[0][1])
            if began >= start + _WARM_UP_SECONDS:
                since = int(headers(record)["router.timestamp"]) / 1000 if stored else began
                found.append(arrived - since)

        consumer.assign(ends)
        while (now := time.time()) < start + total / rate + 0.1:
            if sent < total and now >= start + sent / rate:
                stamp = [("sent", _SENT.pack(now)), ("to", next(destinations))]
                producer.produce(
                    self.inbox, next(raws), partition=sent % self._partitions, headers=stamp
                )
                sent += 1
            elif record := consumer.poll(0.001):
                note(record, time.time())
        producer.flush()
        while record := consumer.poll(_LATE_SECONDS):
            note(record, time.time())
        consumer.close()
        self._offsets += total
        self._await_commit()
        if len(found) < 0.99 * rate * seconds:
            raise RuntimeError(f"only {len(found)} outputs came")
        return found

    def _output_reader(self) -> tuple[Consumer, list[TopicPartition]]:
        # Its default pauses of up to a second would be counted as the contender's latency.
        eager = {"fetch_wait_max_ms": 20, "fetch_queue_backoff_ms": 1, "fetch_error_backoff_ms": 1}
        consumer = Consumer(self._broker.options(group_id=unique("reader"), **eager))
        ends = [
            TopicPartition(topic, number)
            for topic, count in self._broker.topics().items()
            for number in range(count)
            if topic.startswith(self.group)
        ]
        for end in ends:
            end.offset = consumer.get_watermark_offsets(end, timeout=30)[1]
        return consumer, ends

    def _await_commit(self) -> None:
        deadline = time.monotonic() + 300
        partitions = [TopicPartition(self.inbox, number) for number in range(self._partitions)]
        options = self._broker.options(group_id=self.group, isolation_level="read_uncommitted")
        with closing(Consumer(options)) as asker:
            # A transaction's marker may be the one offset that is not committed.
            while sum(max(0, it.offset) for it in asker.committed(partitions, 30)) < (
                self._offsets - self._partitions
            ):
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{self.process.args!r} did not get through its input")
                time.sleep(0.03)


def _quix_packages() -> Path:
    """It needs older releases of pydantic and confluent-kafka, so it is installed apart, once."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "skim-router")
    if not (folder := cache / QUIX.replace("==", "-")).exists():
        staging = folder.with_suffix(".part")
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade"]
        subprocess.run([*pip, "--target", staging, QUIX], check=True)
        staging.rename(folder)
    return folder
