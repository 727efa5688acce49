"""A broker that runs as it would in production."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from tests.support.kafka import Broker

# As Kafka's start script has it. The tests' broker starts sooner, but pauses for 200 ms at times.
_KAFKAS_JAVA = {
    "KAFKA_HEAP_OPTS": "-Xms1G -Xmx1G",
    "KAFKA_JVM_PERFORMANCE_OPTS": (
        "-server -XX:+UseG1GC -XX:MaxGCPauseMillis=20 -XX:InitiatingHeapOccupancyPercent=35 "
        "-XX:+ExplicitGCInvokesConcurrent -XX:MaxInlineLevel=15"
    ),
}


@contextmanager
def tuned_broker() -> Iterator[Broker]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(folder, environment=_KAFKAS_JAVA) as broker,
    ):
        yield broker
