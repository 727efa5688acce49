"""Three Kafka brokers and their controller, whose nodes can be killed, frozen and restarted."""

import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from confluent_kafka import ElectionType, KafkaException
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from tests.support.commands import wait_until
from tests.support.kafka import Broker, Client, Node
from tests.support.kafka_admin import start_reassignment, unfinished_commits


class Cluster(Client):
    """Topics get three replicas, and a write needs two of them. `brokers` has the ids 1 to 3."""

    def __init__(self, folder, properties=None, listeners=None):
        """`properties` and `listeners` are as for `Broker`, and apply to each broker."""
        self._controller = Node(Path(folder, "controller"), ["--node=0"])
        joining = f"--controller={self._controller.port}"
        self.brokers = {
            n: Broker(
                Path(folder, f"broker-{n}"),
                properties,
                listeners,
                arguments=[f"--node={n}", joining],
            )
            for n in (1, 2, 3)
        }
        self._frozen = set()

    def __enter__(self):
        try:
            for node in self._nodes():
                node.launch()
            for node in self._nodes():
                node.wait_for_port()
            self.wait_until_in_sync()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in self._nodes():
            node.stop()

    def _nodes(self):
        return [self._controller, *self.brokers.values()]

    @property
    def address(self):
        """The brokers that can answer, so that the test's own clients wait for no other."""
        up = (b for n, b in self.brokers.items() if b.process and n not in self._frozen)
        return ",".join(broker.address for broker in up)

    @contextmanager
    def stopped(self, broker_id, how=signal.SIGKILL):
        broker = self.brokers[broker_id]
        broker.stop(how)
        try:
            yield
        finally:
            broker.launch()
            broker.wait_for_port()
            self.wait_until_in_sync()

    @contextmanager
    def frozen(self, broker_id):
        """Its connections stay open and say nothing, as when a machine hangs."""
        process = self.brokers[broker_id].process
        self._frozen.add(broker_id)
        process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            process.send_signal(signal.SIGCONT)
            self._frozen.remove(broker_id)
            self.wait_until_in_sync()

    def create_on(self, topic, replicas, config=None):
        """`replicas` has a list of broker ids for each partition, with the leader first."""
        new = NewTopic(topic, len(replicas), replica_assignment=replicas, config=config or {})
        self.admin().create_topics([new])[topic].result(30)
        wait_until(lambda: topic in self.topics())
        return topic

    def configure(self, topics, config):
        change = {"incremental_operation": AlterConfigOpType.SET}
        entries = [ConfigEntry(name, value, **change) for name, value in config.items()]
        resources = [ConfigResource("topic", t, incremental_configs=entries) for t in topics]
        for done in self.admin().incremental_alter_configs(resources).values():
            done.result(60)

    def partitions(self):
        """By (topic, number). Each has `replicas`, `isrs` and a `leader`, which may be -1."""
        topics = self.admin().list_topics(timeout=120).topics
        return {(t, n): found for t in topics for n, found in topics[t].partitions.items()}

    def reassign(self, replicas):
        """`replicas` maps (topic, number) to broker ids. Returns when the records are copied."""

        def is_done():
            found = self.partitions()
            return all(found[key].replicas == brokers for key, brokers in replicas.items())

        start_reassignment(self.address, replicas)
        wait_until(lambda: is_done() or time.sleep(0.2), timeout=300)
        self.wait_until_in_sync()

    def wait_for_failover(self, broker_id):
        """Returns once the controller has taken this broker out of the cluster."""
        while broker_id in self.admin().list_topics(timeout=30).brokers:
            time.sleep(0.2)

    def wait_for_accepted_commits(self):
        """Returns once Kafka has finished the commits that it had accepted.

        One that it was telling a broker of as that froze takes the brokers' request.timeout.ms.
        """
        for n in self.brokers.keys() - self._frozen:
            wait_until(lambda n=n: not unfinished_commits(self.address, n) or time.sleep(0.2))

    def wait_until_in_sync(self):
        wait_until(lambda: self._is_in_sync() or time.sleep(0.3), timeout=300)

    def _is_in_sync(self):
        found = self.admin().list_topics(timeout=120)
        partitions = [p for topic in found.topics.values() for p in topic.partitions.values()]
        return len(found.brokers) == len(self.brokers) and all(
            p.leader > 0 and len(p.isrs) == len(p.replicas) for p in partitions
        )

    def spread_leaders(self):
        """A broker that has been away leads nothing until this, or until five minutes pass."""
        with suppress(KafkaException):  # every leader may be the preferred one already
            self.admin().elect_leaders(ElectionType.PREFERRED).result(30)
