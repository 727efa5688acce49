"""A second input, with one replica, whose records the faults destroy once they are routed."""

from collections.abc import Callable

from benchmarks.chaos.audit import Identity, checksums_in
from tests.support.cluster import Cluster
from tests.support.kafka import unique

FRAGILE_BROKER = 2


class FragileInput:
    """Its records are numbered from -1 downwards, apart from the feeder's."""

    def __init__(self, cluster: Cluster, ordinary: Callable[[int], bytes]) -> None:
        self.topic = unique("fragile")
        self.held: dict[Identity, int | None] = {}  # the checksum of each record that it ever held
        self._cluster, self._ordinary = cluster, ordinary
        self._sent = 0
        self.create()

    def create(self) -> None:
        self._cluster.create_on(self.topic, [[FRAGILE_BROKER]], {"min.insync.replicas": "1"})

    def send(self, count: int) -> int:
        """Returns the offset after them."""
        numbers = range(self._sent + 1, self._sent + count + 1)
        records = [{"value": self._ordinary(n), "headers": {"number": str(-n)}} for n in numbers]
        self._cluster.produce(self.topic, records)
        self._sent += count
        self.held |= (now := checksums_in(self._cluster.stream(self.topic)))
        return len(now)
