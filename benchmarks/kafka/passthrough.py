"""The peer: copies one topic to another as cheaply as aiokafka can, and looks at nothing.

python -m benchmarks.kafka.passthrough ADDRESS GROUP FROM TO
"""

import asyncio
import gc
import sys

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from router.daemon.allocator import tune_allocator


async def copy(address: str, group: str, origin: str, target: str) -> None:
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
            for place, records in (await consumer.getmany(timeout_ms=1000)).items():
                batches = [producer.create_batch()]
                for r in records:
                    while not batches[-1].append(
                        timestamp=None, key=r.key, value=r.value, headers=list(r.headers)
                    ):
                        batches.append(producer.create_batch())
                for batch in batches:
                    sent = await producer.send_batch(batch, target, partition=place.partition)
                    deliveries.append(sent)
            await asyncio.gather(*deliveries)


if __name__ == "__main__":
    asyncio.run(copy(*sys.argv[1:]))
