"""An input partition, for as long as it is ours."""

from dataclasses import dataclass
from typing import NamedTuple, cast

from aiokafka import TopicPartition

from router.connectors.kafka.producer import Producer
from router.pipeline.envelope import Envelope

NO_STOP = 2**63


@dataclass(slots=True, eq=False)
class PartitionState:
    """Each offset is that of the next record: committed <= done <= fetched."""

    place: TopicPartition
    producer: Producer | None  # under exactly_once, the one that writes this partition's outputs
    committed: int  # the broker knows this
    done: int  # every output before it is acknowledged
    fetched: int
    stop: int = NO_STOP  # where --once ends
    end: int = 0  # the log's end, when last asked
    in_transaction: int = 0  # how far the open transaction's outputs reach
    lost: bool = False  # the offset may no longer be committed
    blocked: bool = False  # the next batch is damaged

    @property
    def name(self) -> str:
        return f"{self.place.topic}/{self.place.partition}"

    @property
    def wants_more(self) -> bool:
        return not self.blocked and self.fetched < self.stop

    @property
    def is_behind(self) -> bool:
        return self.fetched < self.end and self.wants_more

    @property
    def is_settled(self) -> bool:
        return self.fetched == (self.committed if self.producer else self.done)

    @property
    def has_open_transaction(self) -> bool:
        return self.in_transaction > self.committed


class Span(NamedTuple):
    """The part of one partition that a batch covers, records or not."""

    claim: PartitionState
    start: int
    end: int


class Consumed(Envelope, gc=False):
    """An envelope that came from Kafka. Fields after the base's need defaults, or slow keywords."""

    claim: PartitionState = cast(PartitionState, None)
    offset: int = 0


def transactional_id(group: str, place: TopicPartition) -> str:
    """Offset commits in a transaction carry no generation, so only this name fences a zombie."""
    return f"{group}.{place.topic}.{place.partition}"
