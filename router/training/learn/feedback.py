"""Corrections from a Kafka topic.

Members of a consumer group would share the records out, and every corrections file needs them all.
So each keeps its own offsets beside it, which move on only once their records are stored.
"""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import msgspec
import structlog
from aiokafka import TopicPartition

from router.config.settings import Settings
from router.connectors.kafka import settings as kafka
from router.connectors.kafka.brokers import ensure_outputs, open_cluster
from router.connectors.kafka.client.cluster import Cluster
from router.connectors.kafka.client.fetching import Record, offsets_at, partitions_of, scan
from router.connectors.kafka.client.group import commit_from_outside, committed, offset_entries
from router.corrections.correction import BadCorrection, Entry, checked
from router.corrections.file import (
    CorrectionsFile,
    NewerFormat,
    author_of,
    bare_id,
    entry_from,
    judged_in,
    topics_in,
)
from router.corrections.topic_changes import TopicChange
from router.errors import RouterError, TransientError
from router.model.history import locked
from router.pipeline.envelope import Envelope
from router.pipeline.read.json.parsing import values
from router.pipeline.read.reader import Reader
from router.retrying import Backoff
from router.storage.atomic import write_files
from router.storage.text import text_of
from router.training.learn import by_id

log = structlog.get_logger()

HEADER = "router.correct"
AUTHOR_HEADER = "router.corrected_by"
_POLL_SECONDS = 0.2
_OFFSETS_VERSION = 1


class _Offsets(msgspec.Struct):
    version: int
    offsets: dict[str, int]


class _ById(NamedTuple):
    """A correction whose message is still to be found."""

    id: str
    topics: Sequence[str]
    by: str
    judged: Sequence[str] | None


def entry_in(record: Envelope, reader: Reader) -> Entry | _ById:
    """The message as it was, with a header for each topic; or a line of a corrections file."""
    if named := [value or b"" for name, value in record.headers if name == HEADER]:
        try:
            topics = [topic.decode() for topic in named if topic.strip()]
        except UnicodeDecodeError:
            raise BadCorrection(f"its header {HEADER} is not UTF-8") from None
        by = dict(record.headers).get(AUTHOR_HEADER) or b""
        return checked(reader.read(record.value), topics, by=by.decode(errors="replace"))
    try:
        (value,) = values(text_of(record.value))
    except ValueError:
        raise BadCorrection(f"has no header {HEADER}, and is not one JSON object") from None
    if message_id := bare_id(fields := value.parsed):
        (own,) = topics_in([fields])
        return _ById(by_id.bare(message_id), own, author_of(fields), judged_in(fields))
    entry = entry_from(fields, reader)
    if isinstance(entry, TopicChange):
        raise BadCorrection("changes a topic, which only `router topic` and the web page may do")
    return entry


class Feedback:
    def __init__(
        self, settings: Settings, topic: str, store: CorrectionsFile, *, once: bool
    ) -> None:
        self._settings = settings.seen_as(kafka.Settings)
        if self._settings.input.consumes(topic):
            raise RouterError(f"learn.feedback_topic: {topic} is also an input of the daemon")
        self._topic, self._store, self._once = topic, store, once
        self._group, self._backoff = f"{settings.kafka.group_id}.learn", Backoff()
        self._file = store.path.with_name(f"{store.path.name}.offsets")

    async def follow(self) -> None:
        """With `once` it ends when the topic is drained; otherwise it waits out every outage."""
        while True:
            cluster = open_cluster(self._settings.kafka)
            try:
                # Created like an output topic, so that it accepts messages as large as the input.
                await ensure_outputs(cluster, self._settings, [self._topic])
                log.info("following the feedback topic", topic=self._topic)
                await self._catch_up(cluster)
                while not self._once:
                    self._backoff.succeeded()
                    await asyncio.sleep(_POLL_SECONDS)
                    await self._catch_up(cluster)
                return
            except (RouterError, TransientError) as error:
                if self._once:
                    raise RouterError(str(error)) from None
                log.warning("cannot take feedback now; trying again", cause=str(error))
            finally:
                await cluster.close()
            await asyncio.sleep(self._backoff.failed())

    async def _catch_up(self, cluster: Cluster) -> None:
        counts = await cluster.retry(lambda: cluster.topics([self._topic]))
        if not (partitions := partitions_of(counts)):
            raise TransientError(f"the topic {self._topic} is gone")
        # With the topic's id, so that one that is made again is read from its start.
        keys = {
            it: f"{it.topic}/{it.partition}/{cluster.position(it, 0).topic_id.hex()}"
            for it in partitions
        }
        if not self._file.exists():
            await self._take_over_group(cluster, keys)
        stored = self._offsets()
        ends = await offsets_at(cluster, partitions, "latest")
        for partition in (it for it in partitions if stored.get(keys[it], 0) != ends[it]):
            key, end = keys[partition], ends[partition]
            position = stored.get(key, 0)
            start = {partition: position if position < end else 0}
            async for _, records in scan(cluster, start, ends, skip_damage=True):
                reached = records[-1].offset + 1
                envelopes = [_envelope(it, partition) for it in records if it.value is not None]
                if not await asyncio.to_thread(self._keep, key, position, reached, envelopes):
                    return
                position = reached
            await asyncio.to_thread(self._keep, key, position, end, [])
            # Only so that tools that watch consumer groups show how far it is.
            entries = offset_entries(cluster, {partition: cluster.position(partition, end)})
            await commit_from_outside(cluster, self._group, entries)

    async def _take_over_group(self, cluster: Cluster, keys: dict[TopicPartition, str]) -> None:
        """Earlier releases kept their place only in the group."""
        has_begun = any(it.origin == "kafka" for it in self._store.read().entries)
        found = await committed(cluster, self._group, keys) if has_begun else {}
        offsets = {keys[partition]: it.position.offset for partition, it in found.items()}
        with locked(self._file, "lock"):
            if not self._file.exists():
                self._write(offsets)

    def _keep(self, key: str, position: int, reached: int, envelopes: list[Envelope]) -> bool:
        """False if another process with the same corrections file has stored them meanwhile."""
        with locked(self._file, "lock"):
            if (offsets := self._offsets()).get(key, 0) != position:
                return False
            if entries := self._sound_entries(envelopes):
                self._store.append(entries)
                log.info("stored corrections", count=len(entries))
            self._write(offsets | {key: reached})
        return True

    def _offsets(self) -> dict[str, int]:
        try:
            stored = msgspec.json.decode(self._file.read_bytes(), type=_Offsets)
        except FileNotFoundError:
            return {}
        except (OSError, msgspec.DecodeError) as error:
            raise RouterError(f"cannot read {self._file}: {error}") from None
        if stored.version > _OFFSETS_VERSION:
            raise RouterError(f"{self._file} is from a newer skim-router; upgrade to use it")
        return stored.offsets

    def _write(self, offsets: dict[str, int]) -> None:
        write_files({self._file: msgspec.json.encode(_Offsets(_OFFSETS_VERSION, offsets))})

    def _sound_entries(self, records: list[Envelope]) -> list[Entry]:
        """Raises RouterError if messages cannot be looked up just now."""
        parsed = []
        for record in records:
            with _passing_over(record):
                parsed.append((record, entry_in(record, self._store.reader)))
        wanted = {it.id for _, it in parsed if isinstance(it, _ById)}
        found = by_id.messages(wanted, self._settings, self._store.reader) if wanted else {}
        entries: list[Entry] = []
        for record, it in parsed:
            with _passing_over(record):
                if isinstance(it, _ById):
                    message = by_id.the_one(it.id, found[it.id])
                    entries.append(checked(message, it.topics, "kafka", it.by, it.judged))
                else:
                    entries.append(replace(it, origin="kafka"))
        return entries


def _envelope(record: Record, partition: TopicPartition) -> Envelope:
    source = f"{partition.topic}/{partition.partition}/{record.offset}"
    return Envelope(record.value or b"", source, record.timestamp, record.key, record.headers)


@contextmanager
def _passing_over(record: Envelope) -> Iterator[None]:
    """No record, however odd, may hold up those behind it."""
    try:
        yield
    except Exception as error:
        is_explained = isinstance(error, BadCorrection | NewerFormat)
        cause = str(error) if is_explained else type(error).__name__
        log.error("passed over a feedback record", record=record.source, cause=cause)
