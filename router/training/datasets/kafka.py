"""The records in Kafka topics, as examples. No group is joined and no offset is committed."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator

import msgspec

from router.connectors.kafka.cluster import Cluster
from router.connectors.kafka.decoding import Record as KafkaRecord
from router.connectors.kafka.offsets import offsets_at, partitions_of
from router.connectors.kafka.scan import scan
from router.errors import RouterError, TransientError
from router.labels import clean
from router.message import Message, Refusal
from router.pipeline.read.reader import Reader
from router.pipeline.read.split import split_one
from router.pipeline.read.undecodable import Undecodable
from router.schemas.records import RecordDecoder
from router.training.datasets.copies import Collector
from router.training.datasets.example import Dataset
from router.training.datasets.kafka_address import KafkaAddress
from router.training.datasets.labelled_rows import records
from router.training.datasets.labels import Topics
from router.training.datasets.options import Options
from router.training.datasets.record import Note, Record, Skipped
from router.training.datasets.rows import Rows
from router.training.datasets.summary import summary
from router.training.datasets.topic_columns import chosen

_Contents = dict[tuple[str, Topics], list[bytes | str]]  # by Kafka topic and labels


def load_kafka(written: str, options: Options, *, labelled: bool = True) -> Dataset:
    address = KafkaAddress.parse(written)
    if not labelled:
        address = address._replace(header=None, field=None)
    elif not (address.header or address.field):
        address = address._replace(field=options.topic_column)
    dataset, collector = Dataset(), Collector()
    try:
        contents = asyncio.run(_download(address, options, dataset))
    except TransientError as error:
        raise RouterError(str(error)) from None
    reader = Reader(options.reading)
    for (topic, labels), items in contents.items():
        for found in _read(topic, items, labels, address.field, options, reader):
            if isinstance(found, Note):
                dataset.notes.setdefault(found.text, []).append(topic)
            elif isinstance(found, Skipped):
                dataset.passed_over[found.reason] += 1
            elif isinstance(message := found.content, Refusal):
                dataset.passed_over[f"unreadable: {message.code}"] += 1
            elif isinstance(message, Message) and (message.title.strip() or message.body.strip()):
                collector.add(message, found.topics, topic)
            else:
                dataset.passed_over["messages with no text"] += 1
    dataset.examples = collector.examples()
    if labelled and not dataset.examples:
        raise RouterError(f"kafka: {', '.join(address.topics)}: {summary(dataset)}")
    return dataset


async def _download(address: KafkaAddress, options: Options, dataset: Dataset) -> _Contents:
    contents: _Contents = defaultdict(list)
    decoder = RecordDecoder(options.settings)
    async for topic, record in _newest_records(address, options, dataset.passed_over):
        labels = _labels(address, topic, record)
        if record.value is None:
            dataset.passed_over["tombstones"] += 1
        elif labels is None:
            dataset.passed_over[f"records without the header {address.header}"] += 1
        else:
            content = await decoder.content(record.value, record.headers)
            if isinstance(content, Undecodable) and content.refusal.code == "schema_registry":
                raise RouterError(content.refusal.detail)
            contents[topic, labels] += split_one(content, options.reading)
    return contents


async def _newest_records(
    address: KafkaAddress, options: Options, passed_over: Counter[str]
) -> AsyncIterator[tuple[str, KafkaRecord]]:
    cluster = Cluster(address.connection(options.settings))
    try:
        counts = await cluster.retry(lambda: cluster.topics(address.topics))
        if missing := sorted(set(address.topics) - counts.keys()):
            raise RouterError(f"kafka: there is no topic {', '.join(missing)}")
        for topic in address.topics:
            earliest = await offsets_at(cluster, partitions_of({topic: counts[topic]}), "earliest")
            ends = await offsets_at(cluster, earliest, "latest")
            sizes = {partition: ends[partition] - it for partition, it in earliest.items()}
            total = sum(sizes.values())
            older = max(total - address.last, 0)
            passed_over["older records (see ?last=)"] += older
            starts = {
                it: earliest[it] + size * older // max(total, 1) for it, size in sizes.items()
            }
            async for _, piece in scan(cluster, starts, ends):
                for record in piece:
                    yield topic, record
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
    topic: str,
    items: list[bytes | str],
    labels: Topics,
    field: str | None,
    options: Options,
    reader: Reader,
) -> Iterator[Record | Skipped | Note]:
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
