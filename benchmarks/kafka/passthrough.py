"""The peer: copies records as cheaply as aiokafka can, and never looks at their values.

python -m benchmarks.kafka.passthrough ADDRESS GROUP FROM [TO]

With no TO, a record goes to GROUP.NAME for each NAME in its header `to`.
"""

import asyncio
import gc
import sys
from collections import defaultdict
from itertools import chain
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from router.kernels.allocator import tune_allocator


async def copy(address: str, group: str, origin: str, target: str = "") -> None:
    consumer = AIOKafkaConsumer(
        origin,
        bootstrap_servers=address,
        group_id=group,
        auto_offset_reset="earliest",
        auto_commit_interval_ms=250,  # the cheapest way to commit, and it delays no record
        isolation_level="read_committed",
        fetch_max_wait_ms=100,
    )
    producer = AIOKafkaProducer(
        bootstrap_servers=address, enable_idempotence=True, max_batch_size=512 << 10
    )
    async with consumer, producer:
        tune_allocator()  # this and the collector are tuned as in the daemon
        gc.freeze()
        gc.set_threshold(50_000)
        while True:
            deliveries = []
            fetched = await consumer.getmany(timeout_ms=1000)
            for (topic, number), records in _by_destination(fetched, group, target).items():
                batches = [producer.create_batch()]
                for r in records:
                    while not batches[-1].append(
                        timestamp=None, key=r.key, value=r.value, headers=list(r.headers)
                    ):
                        batches.append(producer.create_batch())
                for batch in batches:
                    sent = await producer.send_batch(batch, topic, partition=number)
                    deliveries.append(sent)
            await asyncio.gather(*deliveries)


def _by_destination(
    fetched: dict[TopicPartition, list[Any]], group: str, target: str
) -> dict[tuple[str, int], list[Any]]:
    if target:
        return {(target, origin.partition): records for origin, records in fetched.items()}
    spread = defaultdict(list)
    for record in chain(*fetched.values()):
        for name in dict(record.headers)["to"].decode().split():
            spread[f"{group}.{name}", 0].append(record)
    return spread


if __name__ == "__main__":
    asyncio.run(copy(*sys.argv[1:]))
