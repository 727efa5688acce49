"""The records in Kafka topics, as examples. No group is joined and no offset is committed."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator
from itertools import chain
from typing import NamedTuple, Self
from urllib.parse import parse_qsl

import msgspec
from pydantic import ValidationError

from router.config.mistakes import suggestion
from router.config.settings import Settings
from router.connectors.kafka.brokers import open_cluster
from router.connectors.kafka.client.fetching import Record as KafkaRecord
from router.connectors.kafka.client.fetching import offsets_at, partitions_of, scan
from router.connectors.kafka.settings import Kafka
from router.connectors.kafka.settings import Settings as KafkaSettings
from router.errors import RouterError, TransientError
from router.pipeline.read.labels import Topics
from router.pipeline.read.limits import Undecodable
from router.pipeline.read.reader import Reader
from router.pipeline.read.split import split_one
from router.schemas.decoders import RecordDecoder
from router.training.datasets.example import Content, Dataset, Options, Record, Skipped
from router.training.datasets.rows import Rows, chosen, records
from router.unicode import clean

_OPTIONS = "header", "field", "last"
_LAST = 50_000

_Items = dict[tuple[str, Topics], list[bytes | str]]  # by Kafka topic and labels


class KafkaAddress(NamedTuple):
    servers: str  # empty for the configuration's
    topics: tuple[str, ...]  # empty for the configuration's input
    header: str | None  # which holds the label; with no header or field, the Kafka topic is it
    field: str | None
    last: int  # how many of each topic's newest records are read

    @classmethod
    def parse(cls, written: str) -> Self:
        location, _, query = written.partition("://")[2].partition("?")
        servers, _, names = location.partition("/")
        if "@" in location:
            raise RouterError("a Kafka address takes no login; put kafka.sasl in --config")
        topics = tuple(dict.fromkeys(filter(None, map(str.strip, names.strip("/").split(",")))))
        if not topics and location:
            raise RouterError("a Kafka address names topics, as in kafka://localhost:9092/a,b")
        options = dict(parse_qsl(query, keep_blank_values=True))
        for name, value in options.items():
            if name not in _OPTIONS or not value:
                hint = "" if name in _OPTIONS else suggestion(name, _OPTIONS)
                known = ", ".join(f"{each}=" for each in _OPTIONS)
                raise RouterError(f"a Kafka address takes {known} each with a value{hint}")
        if "header" in options and "field" in options:
            raise RouterError("a Kafka address takes header= or field=, not both")
        last = options.get("last", str(_LAST))
        if not (last.isdecimal() and len(last) < 19 and int(last)):
            raise RouterError("last= in a Kafka address must be a whole number, 1 or more")
        return cls(servers, topics, options.get("header"), options.get("field"), int(last))

    def connection(self, settings: Settings) -> Kafka:
        """The configuration's TLS and login go only to the configuration's own brokers."""
        configured = settings.kafka if isinstance(settings.kafka, Kafka) else Kafka()
        if not self.servers:
            return configured
        try:
            given = Kafka(bootstrap_servers=self.servers)
        except ValidationError:
            raise RouterError(f"kafka://{self.servers} is not a list of HOST:PORT") from None
        return configured if set(given.servers) <= set(configured.servers) else given


def load_kafka(written: str, options: Options, *, labelled: bool = True) -> Dataset:
    address = KafkaAddress.parse(written)
    if not labelled:
        address = address._replace(header=None, field=None)
    elif not (address.header or address.field):
        address = address._replace(field=options.topic_column)
    dataset = Dataset()
    contents = asyncio.run(_download(address, options, dataset))
    for (topic, labels), items in contents.items():
        found = _read(topic, items, labels, address.field, options)
        for message, topics in dataset.usable(found, topic):
            dataset.add(message, topics, topic)
    if labelled and not dataset.examples:
        raise RouterError(f"kafka: {', '.join(address.topics)}: {dataset.summary()}")
    return dataset.dated()


def raw_messages(written: str, options: Options) -> list[bytes | str]:
    """With or without a label, as the daemon would get them."""
    address = KafkaAddress.parse(written)._replace(header=None)
    return list(chain(*asyncio.run(_download(address, options, Dataset())).values()))


async def _download(address: KafkaAddress, options: Options, dataset: Dataset) -> _Items:
    contents: _Items = defaultdict(list)
    decoder = RecordDecoder(options.settings)
    async for topic, record in _newest_records(address, options, dataset.passed_over):
        labels = _labels(address, topic, record)
        if record.value is None:
            dataset.passed_over["tombstones"] += 1
        elif labels is None:
            dataset.passed_over[f"records without the header {address.header}"] += 1
        else:
            content = await decoder.content(record.value, record.headers, topic)
            if isinstance(content, Undecodable) and content.refusal.code == "schema_registry":
                raise RouterError(content.refusal.detail)
            contents[topic, labels] += split_one(content, options.settings.read)
    return contents


async def _newest_records(
    address: KafkaAddress, options: Options, passed_over: Counter[str]
) -> AsyncIterator[tuple[str, KafkaRecord]]:
    cluster = open_cluster(address.connection(options.settings))
    try:
        counts = await cluster.retry(lambda: cluster.topics(address.topics or None))
        topics = address.topics or sorted(
            filter(options.settings.seen_as(KafkaSettings).input.consumes, counts)
        )
        if missing := sorted(set(topics) - counts.keys()):
            raise RouterError(f"kafka: there is no topic {', '.join(missing)}")
        last = -(-options.newest // max(len(topics), 1)) if options.newest else address.last
        for topic in topics:
            earliest = await offsets_at(cluster, partitions_of({topic: counts[topic]}), "earliest")
            ends = await offsets_at(cluster, earliest, "latest")
            sizes = {partition: ends[partition] - it for partition, it in earliest.items()}
            total = sum(sizes.values())
            older = max(total - last, 0)
            passed_over["older records (see ?last=)"] += older
            starts = {
                it: earliest[it] + size * older // max(total, 1) for it, size in sizes.items()
            }
            async for _, piece in scan(cluster, starts, ends):
                for record in piece:
                    yield topic, record
    except TransientError as error:
        raise RouterError(str(error)) from None
    finally:
        await cluster.close()


def _labels(address: KafkaAddress, topic: str, record: KafkaRecord) -> Topics | None:
    """A header may be repeated, for several topics. An empty one means that there is none."""
    if not address.header:
        return (topic,)
    values = [value or b"" for name, value in record.headers if name == address.header]
    labels = (clean(value.decode(errors="replace")) for value in values)
    return tuple(dict.fromkeys(filter(None, labels))) if values else None


def _read(
    topic: str, items: list[bytes | str], labels: Topics, field: str | None, options: Options
) -> Iterator[Content]:
    reader = Reader(options.settings.read)
    if not (field or options.text_columns):
        yield from (Record(message, labels) for message in reader.read_many(items))
        return
    rows = Rows(f"kafka: {topic}", [])
    for item in items:
        try:
            rows.rows.append(msgspec.json.decode(item, type=dict))
        except (msgspec.DecodeError, ValueError, RecursionError):
            yield Skipped("records that are not JSON objects")
    if rows.rows:
        yield from records(rows, chosen(rows, field) if field else labels, options, reader)
