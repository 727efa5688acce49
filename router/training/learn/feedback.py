"""Corrections from a Kafka topic. An offset is committed only once its record is stored."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import structlog

from router.connectors.base import Batch
from router.connectors.kafka.brokers import open_cluster
from router.connectors.kafka.settings import Input, Settings
from router.connectors.kafka.source import KafkaSource
from router.connectors.kafka.topics import ensure_outputs
from router.corrections.correction import BadCorrection, Entry, checked
from router.corrections.file import CorrectionsFile
from router.corrections.lines import NewerFormat, author_of, bare_id, entry_from, topics_in
from router.corrections.topic_changes import TopicChange
from router.errors import RouterError, TransientError
from router.pipeline.envelope import Envelope
from router.pipeline.read.containers.lines import text_of, values
from router.pipeline.read.reader import Reader
from router.retrying import Backoff
from router.training.learn import by_id

log = structlog.get_logger()

HEADER = "router.correct"
AUTHOR_HEADER = "router.corrected_by"
_POLL_SECONDS = 0.2


class _ById(NamedTuple):
    """A correction whose message is still to be found."""

    id: str
    topics: Sequence[str]
    by: str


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
    if message_id := bare_id(value.parsed):
        return _ById(by_id.bare(message_id), topics_in([value.parsed])[0], author_of(value.parsed))
    entry = entry_from(value.parsed, reader)
    if isinstance(entry, TopicChange):
        raise BadCorrection("changes a topic, which only `router topic` and the web page may do")
    return entry


class Feedback:
    def __init__(
        self, settings: Settings, topic: str, store: CorrectionsFile, *, once: bool
    ) -> None:
        if settings.input.consumes(topic):
            raise RouterError(f"learn.feedback_topic: {topic} is also an input of the daemon")
        self._settings, self._topic, self._store, self._once = settings, topic, store, once
        self._backoff = Backoff()

    async def follow(self) -> None:
        """With `once` it ends when the topic is drained; otherwise it waits out every outage."""
        source = await self._started_source()
        try:
            while (batch := await source.fetch(_POLL_SECONDS)) is not None:
                if batch.envelopes:
                    await self._keep(batch)
                if batch.receipt:
                    await source.acknowledge(batch)
        finally:
            await source.close()

    async def _started_source(self) -> KafkaSource:
        while True:
            source = KafkaSource(self._as_consumer(), once=self._once)
            try:
                await self._create_topic()
                await source.start()
            except BaseException as error:
                await source.close()
                if not isinstance(error, TransientError):
                    raise
                await self._pause(error)
            else:
                self._backoff.succeeded()
                log.info("following the feedback topic", topic=self._topic)
                return source

    def _as_consumer(self) -> Settings:
        """A group of its own, so that it never makes the daemons rebalance."""
        kafka = self._settings.kafka
        own = {"group_id": f"{kafka.group_id}.learn", "delivery": "at_least_once"}
        return Settings(
            kafka=kafka.model_copy(update={**own, "instance_id": None}),
            input=Input(topics=(self._topic,)),
        )

    async def _create_topic(self) -> None:
        """As for an output, so that it takes any message that the input took."""
        cluster = open_cluster(self._settings.kafka)
        try:
            await ensure_outputs(cluster, self._settings, [self._topic])
        finally:
            await cluster.close()

    async def _keep(self, batch: Batch) -> None:
        while True:
            try:
                if entries := await asyncio.to_thread(self._sound_entries, batch.envelopes):
                    await asyncio.to_thread(self._store.append, entries)
                    log.info("stored corrections", count=len(entries))
            except RouterError as error:
                await self._pause(error)
            else:
                self._backoff.succeeded()
                return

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
                    entries.append(checked(message, it.topics, "kafka", it.by))
                else:
                    entries.append(replace(it, origin="kafka"))
        return entries

    async def _pause(self, error: Exception) -> None:
        if self._once:
            raise RouterError(str(error)) from None
        log.warning("cannot take feedback now; trying again", cause=str(error))
        await asyncio.sleep(self._backoff.failed())


@contextmanager
def _passing_over(record: Envelope) -> Iterator[None]:
    """No record, however odd, may hold up those behind it."""
    try:
        yield
    except Exception as error:
        is_explained = isinstance(error, BadCorrection | NewerFormat)
        cause = str(error) if is_explained else type(error).__name__
        log.error("passed over a feedback record", record=record.source, cause=cause)
