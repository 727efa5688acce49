"""Trains on the samples, routes some more through directories or Kafka, and shows the result."""

import asyncio
import logging
import secrets
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import msgspec
import structlog
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import KafkaConnectionError, KafkaError
from pydantic import ValidationError
from rich import box
from rich.table import Column, Table
from rich.text import Text

from router.cli.demo.catalogue import INBOX, SAMPLES, TRAINING, captions
from router.cli.show.console import console
from router.connectors.configuration import Settings
from router.connectors.directory.layout import DECISIONS_FILE
from router.connectors.kafka.settings import Kafka
from router.daemon.assembly import drain
from router.decision import Decision
from router.errors import RouterError
from router.model.contents import StoredModel
from router.pipeline.read.containers.cutting import raw_messages
from router.training.datasets.load import load, summary
from router.training.train.trainer import train

_PATIENCE_SECONDS = 60
_WIDEST = 100
_BAND_STYLES = {"high": "green", "normal": "yellow", "low": "red"}
_DECIDER_STYLES = {"svm": "magenta"}
_EXPLANATION = (
    "\nThe accumulator decided {early} of the {messages} messages as it skimmed. "
    "Where it was unsure, the SVM read every word. "
    "Priority says how clearly a message is about its topic, not how urgent it is.\n\n"
    "The samples are model-written and model-labelled: they show how the router works, "
    "and say nothing of how well it will do on your mail."
)
_NEXT_STEPS = f"""\
  router demo --serve                         # review and teach, in a browser
  samples={shlex.quote(str(SAMPLES))}
  router train "$samples/training.jsonl" --model demo.model
  echo "My invoice is wrong" | router classify --model demo.model -
  router train ~/Maildir --model mail.model   # or a folder a topic, mbox, CSV"""


class Outcome(NamedTuple):
    id: str
    topics: tuple[str, ...]  # the best first
    priority: float
    band: str
    decided_by: str | None
    words_read: int
    error: str | None


def tour(address: str | None) -> None:
    """Through the Kafka broker at `address`, or else from directory to directory."""
    kafka = _fresh_group(address) if address is not None else None
    out = console()
    out.width = min(out.width, _WIDEST)
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # a failure is raised as well

    dataset = load([TRAINING])
    out.print(f"Training on {summary(dataset)}.")
    with out.status("The first run also compiles the kernels, which takes a while."):
        model = train(dataset.examples).model
    with TemporaryDirectory(prefix="router-demo-") as scratch:
        if kafka and address:
            out.print(f"Routing from {kafka.group_id}-inbox to {kafka.group_id}.* on Kafka.")
            outcomes = _route_through_kafka(model, Path(scratch), kafka, address)
        else:
            out.print("Routing other mail, JSON, RSS and text from directory to directory.")
            outcomes = _route_to_directory(model, Path(scratch))

    out.print()
    out.print(_ranking(outcomes))
    early = sum(outcome.decided_by == "accumulator" for outcome in outcomes)
    out.print(_EXPLANATION.format(early=early, messages=len(outcomes)))
    out.print("\nTry next", style="bold")
    out.print(_NEXT_STEPS, soft_wrap=True)


def _route(model: StoredModel, scratch: Path, **sections: object) -> None:
    drain(Settings.model_validate({"state": scratch / "demo.state", **sections}), model)


def _route_to_directory(model: StoredModel, scratch: Path) -> list[Outcome]:
    _route(model, scratch, input={"directory": INBOX}, output={"directory": scratch / "routed"})
    lines = (scratch / "routed" / DECISIONS_FILE).read_bytes()
    return list(map(_outcome, msgspec.json.Decoder(Decision).decode_lines(lines)))


def _outcome(it: Decision) -> Outcome:
    topics = tuple(assignment.topic for assignment in it.topics)
    return Outcome(it.id, topics, it.priority, it.band, it.decided_by, it.words_read, it.error)


def _fresh_group(address: str) -> Kafka:
    try:
        return Kafka(bootstrap_servers=address, group_id=f"demo-{secrets.token_hex(3)}")
    except ValidationError:
        raise RouterError(f"--kafka: {address!r} is not HOST:PORT") from None


def _route_through_kafka(
    model: StoredModel, scratch: Path, kafka: Kafka, address: str
) -> list[Outcome]:
    """The outcomes come from the headers on the output topics, as any consumer would see them."""
    inbox, output = f"{kafka.group_id}-inbox", {"topic": "{group}.{topic}"}
    try:
        asyncio.run(asyncio.wait_for(_publish(address, inbox), _PATIENCE_SECONDS))
        _route(model, scratch, kafka=kafka, input={"topics": [inbox]}, output=output)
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


def _ranking(outcomes: list[Outcome]) -> Table:
    by_id = captions()
    table = Table(
        Column("Priority", no_wrap=True),
        Column("Topic", no_wrap=True),
        Column("Decided by", no_wrap=True),
        Column("Words", justify="right", no_wrap=True),
        Column("Message", no_wrap=True, ratio=1),
        box=box.SIMPLE_HEAD,
        expand=True,
        pad_edge=False,
        show_edge=False,
        collapse_padding=True,
    )
    for it in sorted(outcomes, key=lambda it: (-it.priority, bool(it.error), not it.topics, it.id)):
        caption = by_id[it.id]
        if it.error:
            table.add_row("", "unreadable", "", "", f"{caption} ({it.error})", style="dim")
            continue
        table.add_row(
            Text(f"{it.priority:.2f} {it.band}", _BAND_STYLES[it.band]) if it.topics else "",
            Text("\n".join(it.topics), "bold") if it.topics else Text("unrouted", "dim"),
            Text(it.decided_by or "", _DECIDER_STYLES.get(it.decided_by or "", "cyan")),
            str(it.words_read),
            Text(caption),
        )
    return table
