"""An input partition, for as long as it is ours."""

import time
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from aiokafka import TopicPartition

from router.connectors.kafka.client.producer import Producer

NO_STOP = 2**63


@dataclass(slots=True, eq=False)
class PartitionState:
    """Each offset is that of the next record: committed <= done <= fetched."""

    partition: TopicPartition
    producer: Producer | None = None  # under exactly_once, what writes this partition's outputs
    committed: int = 0  # the broker knows this
    done: int = 0  # every output before it is acknowledged
    fetched: int = 0
    is_new: bool = False  # the group has no offset here, so 0 stands for the log's start
    start_time: datetime | None = None  # where to start, once a leader can tell the offset
    stop: int = NO_STOP  # where --once ends
    end: int = 0  # the log's end, when last heard
    is_damaged: bool = False  # the next batch cannot be read
    failing_since: float | None = None  # when fetches began to fail
    next_fetch_at: float = 0.0  # those that have waited longest go first

    @property
    def name(self) -> str:
        return f"{self.partition.topic}/{self.partition.partition}"

    @property
    def wants_more(self) -> bool:
        return not self.is_damaged and self.fetched < self.stop

    @property
    def is_settled(self) -> bool:
        return self.fetched == (self.committed if self.producer else self.done)

    @property
    def failing_for(self) -> float:
        return 0.0 if self.failing_since is None else time.monotonic() - self.failing_since

    def move_to(self, offset: int) -> None:
        self.committed = self.done = self.fetched = offset
        self.is_new, self.start_time = False, None


class OffsetRange(NamedTuple):
    """The part of one partition that a batch covers, records or not."""

    state: PartitionState
    start: int
    end: int


def transactional_id(group: str, partition: TopicPartition) -> str:
    """Named after a partition, so that its next holder can end what a dead member left open."""
    return f"{group}.{partition.topic}.{partition.partition}"
