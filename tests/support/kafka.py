"""Real Apache Kafka for tests and benchmarks, with an independent client to talk to it.

A test file gets the shared broker with `from tests.support.kafka import broker`.
"""

import os
import random
import signal
import socket
import struct
import subprocess
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from tests.support.needs import ROOT, program


def unique(stem):
    """A topic or group name that no other test on the broker uses."""
    return f"{stem}-{uuid.uuid4().hex[:8]}"


class Client:
    """What a test does to Kafka at `self.address`, through confluent-kafka."""

    address: str

    def options(self, **more):
        """Settings for a confluent-kafka client; `_` in a keyword stands for `.`."""
        named = {key.replace("_", "."): value for key, value in more.items()}
        return {"bootstrap.servers": self.address, "log_level": 0, **named}

    def admin(self):
        # The client must outlive the futures that it hands out.
        self._admin = AdminClient(self.options())
        return self._admin

    def config(self, topic):
        [found] = self.admin().describe_configs([ConfigResource("topic", topic)]).values()
        return {name: entry.value for name, entry in found.result(30).items()}

    def topics(self):
        """The number of partitions of each topic."""
        found = self.admin().list_topics(timeout=30).topics
        return {name: len(topic.partitions) for name, topic in found.items()}

    def create(self, topic, partitions=1, config=None):
        self.create_all([topic], partitions, config)
        return topic

    def create_all(self, topics, partitions=1, config=None):
        new = [NewTopic(topic, partitions, config=config or {}) for topic in topics]
        for created in self.admin().create_topics(new).values():
            created.result(30)
        while set(topics) - self.topics().keys():
            time.sleep(0.02)

    def delete(self, topic):
        self.admin().delete_topics([topic])[topic].result(30)
        while topic in self.topics():
            time.sleep(0.02)

    def produce(self, topic, records, **options):
        """Each record is a value, or a dict of `Producer.produce`'s keywords."""
        failures = []
        defaults = {"message_max_bytes": 100_000_000, "enable_idempotence": True}
        producer = Producer(self.options(**{**defaults, **options}))
        producer.list_topics(topic, timeout=30)
        for record in records:
            fields = record if isinstance(record, dict) else {"value": record}
            while len(producer) > 20_000:
                producer.poll(0.05)
            producer.produce(topic, on_delivery=lambda error, _: failures.append(error), **fields)
        assert producer.flush(120) == 0
        assert not any(failures), next(filter(None, failures))

    def stream(self, *topics):
        """Every committed record now in these topics, in each partition's order."""
        counts = self.topics()
        waiting = {(topic, n) for topic in topics for n in range(counts.get(topic, 0))}
        options = self.options(
            group_id=unique("reader"),
            enable_auto_commit=False,
            enable_partition_eof=True,
            isolation_level="read_committed",
            check_crcs=True,
            fetch_wait_max_ms=10,
            fetch_queue_backoff_ms=10,
        )
        consumer = Consumer(options)
        try:
            consumer.assign([TopicPartition(*pair, OFFSET_BEGINNING) for pair in waiting])
            while waiting:
                record = consumer.poll(60)
                assert record is not None, f"no end to {waiting}"
                if not record.error():
                    yield record
                else:
                    assert record.error().code() == KafkaError._PARTITION_EOF, record.error()
                    waiting.discard((record.topic(), record.partition()))
        finally:
            consumer.close()

    def read(self, *topics):
        return list(self.stream(*topics))

    def committed(self, group, topic):
        """The group's offset in each partition, or None where it has none."""
        partitions = [TopicPartition(topic, n) for n in range(self.topics()[topic])]
        consumer = Consumer(self.options(group_id=group, isolation_level="read_uncommitted"))
        try:
            found = consumer.committed(partitions, timeout=30)
        finally:
            consumer.close()
        return [partition.offset if partition.offset >= 0 else None for partition in found]


class Node:
    """A process of deploy/kafka/run. It can be stopped and started on the same data."""

    def __init__(self, folder, arguments, environment=None):
        self.folder, self.port = Path(folder), _unused_port()
        self.process = None
        self._arguments = list(arguments)
        self._environment = os.environ | (environment or {})
        self._log = self.folder / "broker.log"

    def launch(self):
        program("java", "default-jre-headless")
        if not os.environ.get("KAFKA_HOME"):
            program("mvn", "maven")
        self.folder.mkdir(parents=True, exist_ok=True)
        command = [ROOT / "deploy/kafka/run", "--port", str(self.port), "--data", self.folder]
        with self._log.open("a") as output:
            self.process = subprocess.Popen(
                [*command, *self._arguments],
                env=self._environment,
                stdout=output,
                stderr=subprocess.STDOUT,
            )

    def wait_for_port(self, timeout=300):
        deadline = time.monotonic() + timeout
        while not self._listens():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"Kafka did not start:\n{self._log.read_text()[-3000:]}")
            time.sleep(0.1)

    def stop(self, how=signal.SIGKILL):
        if self.process:
            self.process.send_signal(how)
            self.process.wait()
            self.process = None

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Broker(Node, Client):
    """A broker that is its own controller, unless `arguments` make it part of a cluster."""

    def __init__(self, folder, properties=None, listeners=None, environment=None, arguments=()):
        """`listeners` maps names to security protocols; `ports` then has a port for each name.

        Clients that come in by the listener RELAYED are sent on to `relay_port`, for a proxy.
        """
        super().__init__(folder, arguments, environment)
        self.address, self.relay_port = f"127.0.0.1:{self.port}", _unused_port()
        more = {"RELAYED": "PLAINTEXT", **(listeners or {})}
        self.ports = {name: _unused_port() for name in more}
        advertised = {"PLAINTEXT": self.port, **self.ports, "RELAYED": self.relay_port}
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **more}
        properties = {
            "advertised.listeners": ",".join(f"{n}://127.0.0.1:{p}" for n, p in advertised.items()),
            "listener.security.protocol.map": ",".join(f"{n}:{p}" for n, p in protocols.items()),
            "group.min.session.timeout.ms": 1000,
            **(properties or {}),
        }
        self._arguments += [f"--set={key}={value}" for key, value in properties.items()]
        self._arguments += [f"--listener={n}://127.0.0.1:{port}" for n, port in self.ports.items()]

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self, timeout=300):
        self.launch()
        self.wait_for_port(timeout)
        while not self.admin().list_topics(timeout=timeout).brokers:
            time.sleep(0.1)

    def cut_log(self, topic, partition, offset):
        """While it is stopped: lose the batch that holds this offset, and all later ones."""
        segment = max((self.folder / "records" / f"{topic}-{partition}").glob("*.log"))
        data, start = segment.read_bytes(), 0
        while start < len(data):
            first, length, last = struct.unpack_from(">qi11xi", data, start)
            if first + last >= offset:
                break
            start += 12 + length
        os.truncate(segment, start)


_ports = random.SystemRandom().sample(range(10_000, 20_000), 10_000)


def _unused_port():
    """One below the system's range, so that no connection takes it while its broker is down."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port := _ports.pop()))
            return port


def headers(record):
    """A record's headers as text."""
    found = record.headers() or ()
    return {key: None if value is None else value.decode(errors="replace") for key, value in found}


_shared = []  # pytest makes a fixture afresh for each file that imports it


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """One broker for each test process. Name topics and groups with `unique`."""
    if not _shared:
        with Broker(tmp_path_factory.mktemp("kafka")) as started:
            _shared.append(started)
            yield started
    else:
        yield _shared[0]
