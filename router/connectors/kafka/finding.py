"""Routed records found again by their id, among the latest of each output."""

from collections.abc import Collection

from router.connectors.kafka.cluster import Cluster
from router.connectors.kafka.offsets import offsets_at, partitions_of
from router.connectors.kafka.scan import scan
from router.connectors.kafka.settings import Settings
from router.connectors.kafka.tail_topics import output_test
from router.connectors.tailing import Wanted
from router.schemas.records import RecordDecoder

SEARCHED_OFFSETS = 20_000  # of each partition: Kafka has no index to ask


async def with_ids(settings: Settings, message_ids: Collection[str]) -> list[tuple[str, bytes]]:
    """Newest first."""
    wanted = {it.encode(errors="replace"): it for it in message_ids}
    is_output, cluster = output_test(settings, Wanted()), Cluster(settings.kafka)
    decoder = RecordDecoder(settings)
    found: list[tuple[int, int, str, bytes]] = []
    try:
        counts = await cluster.retry(lambda: cluster.topics(None))
        partitions = partitions_of({name: it for name, it in counts.items() if is_output(name)})
        ends = await offsets_at(cluster, partitions, "latest")
        starts = await offsets_at(cluster, partitions, "earliest")
        starts = {key: max(start, ends[key] - SEARCHED_OFFSETS) for key, start in starts.items()}
        async for _, records in scan(cluster, starts, ends, skip_damage=True):
            for record in records:
                headers = dict(record.headers)
                is_decision = settings.output.value == "decision" and headers.get("router.topic")
                message_id = wanted.get(headers.get("router.id") or b"")
                if message_id and record.value and not is_decision:
                    content = await decoder.content(record.value, record.headers)
                    found.append((record.timestamp, record.offset, message_id, content))
    finally:
        await cluster.close()
    return [(message_id, value) for *_, message_id, value in sorted(found, reverse=True)]
