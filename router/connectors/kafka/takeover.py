"""Taking partitions over from their last holders."""

import asyncio
from collections.abc import Mapping

from aiokafka import TopicPartition

from router.connectors.kafka.cluster import Cluster
from router.connectors.kafka.group import MemberAssignment
from router.connectors.kafka.offsets import committed
from router.connectors.kafka.partition_state import PartitionState, transactional_id
from router.connectors.kafka.producer import Producer
from router.connectors.kafka.tasks import together

States = dict[TopicPartition, PartitionState]

_FENCED_AT_ONCE = 8  # each takes a connection


async def take_over(
    cluster: Cluster, assignment: MemberAssignment, before: Mapping[TopicPartition, PartitionState]
) -> States:
    """`before` is what this member held in its last generation."""
    is_transactional = cluster.kafka.delivery == "exactly_once"
    # First fence the last holders: only then are their offsets final.
    producers = await _fence(cluster, assignment) if is_transactional else {}
    group = assignment.generation.group
    starts = await committed(cluster, group, assignment.partitions, stable=is_transactional)
    states = {}
    for partition in assignment.partitions:
        offset, start_time = starts.get(partition, (0, None))
        state = before.get(partition)
        # Under at_least_once, going on from where we were repeats nothing that failed to commit.
        if is_transactional or not state or not state.committed <= offset <= state.done:
            state = PartitionState(partition, producers.get(partition))
            state.move_to(offset)
            state.is_new, state.start_time = partition not in starts, start_time
        states[partition] = state
    return states


async def _fence(cluster: Cluster, assignment: MemberAssignment) -> dict[TopicPartition, Producer]:
    """Start each partition's transactional id, and return the producer that is to serve it.

    One serves them all, unless the group has members that rely on each partition's own id.
    """
    limit = asyncio.Semaphore(_FENCED_AT_ONCE)
    failures: list[BaseException] = []

    async def start(partition: TopicPartition) -> Producer:
        async with limit:
            if failures:  # in an outage each would wait out its own timeout
                raise failures[0]
            try:
                name = transactional_id(assignment.generation.group, partition)
                return await Producer.start(cluster, name)
            except Exception as error:
                failures.append(error)
                raise

    producers = await together(map(start, assignment.partitions))
    if assignment.fenced_by_generation:
        producers = producers[:1] * len(producers)
    return dict(zip(assignment.partitions, producers, strict=True))
