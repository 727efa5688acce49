"""Following Kafka outputs by plain fetches of committed records: no group, and no offsets kept."""

import re
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import aclosing, suppress

import msgspec
from aiokafka import TopicPartition

from router.connectors.base import Entry, Wanted
from router.connectors.kafka.brokers import open_cluster
from router.connectors.kafka.client.fetching import Offsets, Record, offsets_at, partitions_of, scan
from router.connectors.kafka.headers import ID, TOPIC, with_first_origin
from router.connectors.kafka.settings import STILL_UNROUTED, Settings, addressing
from router.connectors.tailing import Captions, known_topics
from router.decision import Decision
from router.errors import RouterError
from router.pipeline.envelope import Envelope
from router.pipeline.route.table import BANDS, RoutingTable
from router.schemas.decoders import RecordDecoder

_ANY_TENANT = "AnyInputTopic"  # stands in the names, until they become patterns
SEARCHED_OFFSETS = 20_000  # of each partition: Kafka has no index to ask
_LISTING_SECONDS = 2.0
_OFFSETS_A_RECORD = 2  # a transaction's marker takes one too
_FILTERED_OFFSETS = 2000  # how far back a filter is given to find its records


def output_test(settings: Settings, wanted: Wanted) -> Callable[[str], bool]:
    """Whether a Kafka topic of this name can hold what is wanted."""
    bands = [band for band in BANDS if band in (wanted.bands or BANDS)]
    topics = wanted.topics or _topics_to_name(settings)
    table = RoutingTable(settings, topics, addressing(settings), _ANY_TENANT)
    tenants = "|".join(map(re.escape, settings.input.topics)) or ".+"

    def matcher(patterns: Iterable[str]) -> Callable[[str], object]:
        return re.compile("|".join(patterns).replace(_ANY_TENANT, f"(?:{tenants})")).fullmatch

    names = {by_band[band] for by_band in table.names.values() for band in bands}
    if not wanted.topics and "low" in bands:
        names |= {table.unrouted, table.dead_letter, table.repeats}
    is_named = matcher(map(re.escape, names))
    if wanted.topics or _fits_any_name(table.template):
        return lambda name: bool(is_named(name))
    # Going by the template finds the topics that a later model brings, too.
    pieces = table.template.split("{topic}")
    fits = matcher(".+".join(re.escape(table.fill(it, band=b)) for it in pieces) for b in bands)
    is_kept_by_replay = matcher([re.escape(table.unrouted + STILL_UNROUTED)])
    return lambda name: bool(
        is_named(name)
        or (fits(name) and not (settings.input.consumes(name) or is_kept_by_replay(name)))
    )


def _topics_to_name(settings: Settings) -> list[str]:
    if not _fits_any_name(settings.output.topic):
        return settings.output.routed_topics
    if (known := known_topics(settings)) is None:
        raise RouterError("only the model can tell which topics are outputs; name them by --topic")
    return known


def _fits_any_name(template: str) -> bool:
    return not template.replace("{topic}", "")


async def with_ids(settings: Settings, message_ids: Collection[str]) -> list[tuple[str, bytes]]:
    """Newest first."""
    wanted = {it.encode(errors="replace"): it for it in message_ids}
    is_output, cluster = output_test(settings, Wanted()), open_cluster(settings.kafka)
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
                is_decision = settings.output.value == "decision" and headers.get(TOPIC)
                message_id = wanted.get(headers.get(ID) or b"")
                if message_id and record.value and not is_decision:
                    content = await decoder.content(record.value, record.headers)
                    found.append((record.timestamp, record.offset, message_id, content))
    finally:
        await cluster.close()
    return [(message_id, value) for *_, message_id, value in sorted(found, reverse=True)]


_Found = tuple[Entry, Record]


class KafkaFollower:
    def __init__(self, settings: Settings, wanted: Wanted) -> None:
        self._wanted = wanted
        self._is_output = output_test(settings, wanted)
        self._captions = Captions(settings)
        self._cluster = open_cluster(settings.kafka)
        self._positions: Offsets = {}
        self._topics: list[str] = []
        self._next_listing = 0.0
        self._records: dict[int, Record] = {}  # by the `id` of each entry of the latest read

    async def read(self, most: int | None) -> list[Entry]:
        partitions = await self._partitions()
        ends = await offsets_at(self._cluster, partitions, "latest")
        moved = [it for it, end in ends.items() if self._positions.get(it) != end]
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
        """With the origin that the daemon noted, so that a tenant stays the same."""
        records = (self._records[id(entry)] for entry in entries)
        found = (Envelope(it.value or b"", "", it.timestamp, it.key, it.headers) for it in records)
        return list(map(with_first_origin, found))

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
                words_read=int(headers.get("words_read") or 0),
            )
        except (KeyError, ValueError):
            return None
        return (entry, record) if self._wanted.allows(entry) else None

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


def _latest(found: list[_Found], count: int) -> list[_Found]:
    """Oldest first. Records of one moment keep their order."""
    return sorted(found, key=lambda it: it[0].time)[max(0, len(found) - count) :]
