"""Fetched records to a batch of bounded size, with no gap between one batch and the next."""

from collections.abc import Iterable

from router.connectors.kafka import metrics
from router.connectors.kafka.consumed import Consumed
from router.connectors.kafka.decoding import Chunk, Record
from router.connectors.kafka.partition_state import OffsetRange, PartitionState
from router.pipeline.envelope import Envelope


def gather(
    chunks: Iterable[tuple[PartitionState, Chunk]], most_records: int, most_bytes: int, group: str
) -> tuple[list[Envelope], list[OffsetRange], int]:
    """Returns the envelopes, the offsets that they cover, and their size in bytes."""
    taken: dict[PartitionState, tuple[int, list[Record]]] = {}
    count = size = 0
    for state, (records, position, chunk_size) in chunks:
        if position > state.stop:
            records, position = [it for it in records if it.offset < state.stop], state.stop
        taken.setdefault(state, (state.fetched, []))[1].extend(records)
        state.fetched = position
        count += len(records)
        size += chunk_size
        if count >= most_records or size >= most_bytes:
            break
    envelopes: list[Envelope] = []
    for state, (_, records) in taken.items():
        envelopes += _envelopes(state, records)
    if tombstones := count - len(envelopes):
        metrics.TOMBSTONES.labels(group).inc(tombstones)
    return envelopes, [OffsetRange(it, start, it.fetched) for it, (start, _) in taken.items()], size


def _envelopes(state: PartitionState, records: list[Record]) -> list[Consumed]:
    name, number, producer = state.name, state.partition.partition, state.producer
    return [
        Consumed(
            record.value,
            f"{name}/{record.offset}",
            record.timestamp or 0,
            record.key,
            record.headers,
            number,
            producer,
        )
        for record in records
        if record.value is not None
    ]
