"""Runs the daemon's pipeline over the samples, through directories or through Kafka."""

import asyncio
import secrets
from pathlib import Path
from typing import NamedTuple

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaConnectionError, KafkaError
from pydantic import ValidationError

from router.cli.demo.catalogue import INBOX
from router.config.settings import Settings
from router.connectors.configuration import with_sections
from router.connectors.directory.layout import DECISIONS_FILE
from router.connectors.kafka.settings import Kafka
from router.daemon.assembly import drain
from router.decision import Decision
from router.errors import RouterError
from router.model.contents import StoredModel
from router.pipeline.read.containers.cutting import raw_messages


class Outcome(NamedTuple):
    id: str
    topics: tuple[str, ...]  # the best first
    priority: float
    band: str
    decided_by: str | None
    words_read: int
    error: str | None


def route_to_directory(settings: Settings, model: StoredModel, directory: Path) -> list[Outcome]:
    drain(
        with_sections(settings, input={"directory": INBOX}, output={"directory": directory}), model
    )
    lines = (directory / DECISIONS_FILE).read_bytes()
    return list(map(_outcome, msgspec.json.Decoder(Decision).decode_lines(lines)))


def _outcome(it: Decision) -> Outcome:
    topics = tuple(assignment.topic for assignment in it.topics)
    return Outcome(it.id, topics, it.priority, it.band, it.decided_by, it.words_read, it.error)


_PATIENCE_SECONDS = 60


def fresh_group(address: str) -> Kafka:
    name = f"demo-{secrets.token_hex(3)}"
    try:
        return Kafka.model_validate({"bootstrap_servers": address, "group_id": name})
    except ValidationError:
        raise RouterError(f"--kafka: {address!r} is not HOST:PORT") from None


def route_through_kafka(
    settings: Settings, model: StoredModel, kafka: Kafka, address: str
) -> list[Outcome]:
    """The outcomes come from the headers on the output topics, as any consumer would see them."""
    inbox = f"{kafka.group_id}-inbox"
    endpoints = {"input": {"topics": [inbox]}, "output": {"topic": "{group}.{topic}"}}
    try:
        asyncio.run(asyncio.wait_for(_publish(address, inbox), _PATIENCE_SECONDS))
        drain(with_sections(settings, kafka=kafka, **endpoints), model)
        reading = _headers(address, f"{kafka.group_id}.")
        return _outcomes(asyncio.run(asyncio.wait_for(reading, _PATIENCE_SECONDS)))
    except (KafkaConnectionError, TimeoutError) as error:
        raise RouterError(f"no Kafka broker answers in plain text at {address}") from error
    except KafkaError as error:
        raise RouterError(f"Kafka at {address}: {error}") from error


async def _publish(address: str, topic: str) -> None:
    admin = AIOKafkaAdminClient(bootstrap_servers=address)
    try:
        await admin.start()
        await admin.create_topics([NewTopic(topic, num_partitions=1, replication_factor=1)])
    finally:
        await admin.close()
    async with AIOKafkaProducer(bootstrap_servers=address, enable_idempotence=True) as producer:
        for raw in raw_messages(INBOX):
            await producer.send_and_wait(topic, raw)


async def _headers(address: str, prefix: str) -> list[dict[str, str]]:
    async with AIOKafkaConsumer(bootstrap_servers=address, auto_offset_reset="earliest") as reader:
        topics = [topic for topic in await reader.topics() if topic.startswith(prefix)]
    async with AIOKafkaConsumer(
        *topics, bootstrap_servers=address, auto_offset_reset="earliest"
    ) as reader:
        partitions = [TopicPartition(t, n) for t in topics for n in reader.partitions_for_topic(t)]
        count = sum((await reader.end_offsets(partitions)).values())
        records = [await reader.getone() for _ in range(count)]
    return [{name: value.decode() for name, value in record.headers} for record in records]


def _outcomes(records: list[dict[str, str]]) -> list[Outcome]:
    """A message with two topics is two records."""
    found: dict[str, Outcome] = {}
    for headers in sorted(records, key=lambda headers: -float(headers.get("router.priority") or 0)):
        outcome = found.get(headers["router.id"]) or Outcome(
            id=headers["router.id"],
            topics=(),
            priority=float(headers.get("router.priority") or 0),
            band=headers.get("router.band", "low"),
            decided_by=headers.get("router.decided_by") or None,
            words_read=int(headers.get("router.words_read") or 0),
            error=headers.get("router.error"),
        )
        topics = tuple(filter(None, (*outcome.topics, headers.get("router.topic"))))
        found[outcome.id] = outcome._replace(topics=topics)
    return list(found.values())
