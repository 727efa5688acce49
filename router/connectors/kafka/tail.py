"""Following Kafka outputs by plain fetches of committed records: no group, and no offsets kept."""

import time
from collections.abc import Sequence
from contextlib import aclosing, suppress
from typing import NamedTuple

import msgspec
from aiokafka import TopicPartition

from router.connectors.kafka.cluster import Cluster
from router.connectors.kafka.decoding import Record
from router.connectors.kafka.headers import SOURCE, TIMESTAMP
from router.connectors.kafka.offsets import Offsets, offsets_at, partitions_of
from router.connectors.kafka.scan import scan
from router.connectors.kafka.settings import Settings
from router.connectors.kafka.tail_topics import output_test
from router.connectors.tailing import Captions, Entry, Wanted
from router.decision import Decision
from router.pipeline.envelope import Envelope

_LISTING_SECONDS = 2.0
_OFFSETS_A_RECORD = 2  # a transaction's marker takes one too
_FILTERED_OFFSETS = 2000  # how far back a filter is given to find its records


class _Found(NamedTuple):
    entry: Entry
    record: Record


class KafkaFollower:
    def __init__(self, settings: Settings, wanted: Wanted) -> None:
        self._wanted = wanted
        self._is_output = output_test(settings, wanted)
        self._captions = Captions(settings)
        self._cluster = Cluster(settings.kafka)
        self._positions: Offsets = {}
        self._topics: list[str] = []
        self._next_listing = 0.0
        self._records: dict[int, Record] = {}  # by the `id` of each entry of the latest read

    async def read(self, most: int | None) -> list[Entry]:
        partitions = await self._partitions()
        ends = await offsets_at(self._cluster, partitions, "latest")
        moved = [
            partition for partition, end in ends.items() if self._positions.get(partition) != end
        ]
        starts = await offsets_at(self._cluster, moved, "earliest")
        found: list[_Found] = []
        reached: Offsets = {}
        positions = {it: self._resumed(it, start, ends[it], most) for it, start in starts.items()}
        for partition, position in _within(self._wanted.backlog, positions, ends).items():
            reached[partition] = ends[partition]
            scanning = scan(self._cluster, {partition: position}, ends, skip_damage=True)
            async with aclosing(scanning) as pieces:
                async for _, records in pieces:
                    found += filter(None, map(self._found, records))
                    if most is None:  # one piece at a time keeps memory small
                        reached[partition] = records[-1].offset + 1
                        break
                    found = _latest(found, most)
        self._positions |= reached
        self._records = {id(entry): record for entry, record in found}
        return [await self._captioned(*it) for it in _latest(found, len(found))]

    async def originals(self, entries: Sequence[Entry]) -> list[Envelope | None]:
        return [_envelope(self._records[id(entry)]) for entry in entries]

    async def aclose(self) -> None:
        await self._cluster.close()

    async def _partitions(self) -> list[TopicPartition]:
        """The known topics are looked up each time, or a deleted one would hold up the rest."""
        names: list[str] | None = self._topics
        if time.monotonic() >= self._next_listing:
            names, self._next_listing = None, time.monotonic() + _LISTING_SECONDS
        counts = await self._cluster.retry(lambda: self._cluster.topics(names))
        counts = {topic: count for topic, count in counts.items() if self._is_output(topic)}
        self._topics = list(counts)
        return partitions_of(counts)

    def _resumed(self, partition: TopicPartition, start: int, end: int, most: int | None) -> int:
        position = self._positions.get(partition, start)
        if not start <= position <= end:  # retention has passed it, or the topic was made anew
            position = start
        if most is None:
            return position
        reach = most * _OFFSETS_A_RECORD
        if most and (self._wanted.topics or self._wanted.bands):
            reach = max(reach, _FILTERED_OFFSETS)
        return max(position, end - reach)

    def _found(self, record: Record) -> _Found | None:
        """None for what is not wanted, or what no router wrote."""
        headers = {
            name.removeprefix("router."): value.decode(errors="replace")
            for name, value in record.headers
            if value is not None and name.startswith("router.")
        }
        try:
            entry = Entry(
                record.timestamp / 1000,
                headers["id"],
                headers["topic"],
                float(headers["priority"]),
                headers["band"],
                headers.get("error") or headers.get("decided_by", ""),
                headers.get("rule", ""),
                "error" in headers,
                urgent="urgent" in headers,
                model=headers.get("model", ""),
            )
        except (KeyError, ValueError):
            return None
        return _Found(entry, record) if self._wanted.allows(entry) else None

    async def _captioned(self, entry: Entry, record: Record) -> Entry:
        value = record.value or b""
        if self._captions.holds_decision(entry):
            with suppress(msgspec.DecodeError, ValueError):
                entry.rule = msgspec.json.decode(value, type=Decision).rule or ""
        elif self._wanted.captions and not entry.is_dead_letter:
            await self._captions.fill(entry, value, record.headers)
        return entry


def _within(backlog: int | None, positions: Offsets, ends: Offsets) -> Offsets:
    """Every partition skips the same share of what it has waiting."""
    waiting = sum(ends[it] - position for it, position in positions.items())
    if backlog is None or waiting <= backlog:
        return positions
    return {it: ends[it] - (ends[it] - at) * backlog // waiting for it, at in positions.items()}


def _envelope(record: Record) -> Envelope:
    """With the origin that the daemon noted, so that a tenant stays the same."""
    headers = dict(record.headers)
    source, time = (headers.get(SOURCE) or b"").decode(errors="replace"), headers.get(TIMESTAMP)
    timestamp_ms = int(time) if time and time.isdigit() and len(time) < 19 else record.timestamp
    return Envelope(record.value or b"", source, timestamp_ms, record.key, record.headers)


def _latest(found: list[_Found], count: int) -> list[_Found]:
    """Oldest first. Records of one moment keep their order."""
    return sorted(found, key=lambda it: it.entry.time)[max(0, len(found) - count) :]
