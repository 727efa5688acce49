import subprocess
import tracemalloc
from operator import attrgetter

import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from confluent_kafka import Producer

from router.connectors.kafka.client.fetching import read_chunks
from router.connectors.kafka.client.protocol import Position
from router.errors import RouterError
from tests.support.kafka import unique
from tests.support.needs import program


@pytest.mark.parametrize("compression", ["none", "gzip", "snappy", "lz4", "zstd"])
@pytest.mark.parametrize("size", [900, 3_000_000], ids=["whole", "streamed"])
def test_the_records_read_are_those_written(compression, size):
    codec = ["none", "gzip", "snappy", "lz4", "zstd"].index(compression)
    builder = DefaultRecordBatchBuilder(2, codec, 0, -1, -1, -1, 1 << 30)
    written = [
        (0, 5000, None, b"a" * size, []),
        (1, 4000, b"", None, [("é", None), ("x", b"1")]),
        (2, 9000, b"k", b"", []),
    ]
    for record in written:
        builder.append(*record)
    batch = bytes(builder.build())
    chunks = list(read_chunks(batch + batch[:40], Position(1), []))
    fields = attrgetter("offset", "timestamp", "key", "value", "headers")
    read = [fields(record) for chunk in chunks for record in chunk.records]
    assert [(*it[:4], list(it[4])) for it in read] == written[1:]
    assert chunks[-1].position.offset == 3


@pytest.mark.parametrize("compression", ["zstd", "gzip", "lz4"])
async def test_memory_is_bounded_after_decompression(site, compression):
    site.broker.create(site.inbox)
    in_one_batch = {"compression_type": compression, "batch_size": 90_000_000, "linger_ms": 5000}
    site.broker.produce(site.inbox, [b"x" * 2_000_000] * 40, **in_one_batch)
    source, _ = await site.open(once=True)
    count = 0
    tracemalloc.start()
    try:
        while (batch := await source.fetch(0.1)) is not None:
            count += len(batch.envelopes)
            await source.acknowledge(batch)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count == 40
    assert peak < 30_000_000


async def test_a_header_name_that_is_not_utf8_holds_nothing_up(site):
    site.fill(6, partitions=2)
    aborting = Producer(site.broker.options(transactional_id=unique("t")))
    aborting.init_transactions()
    aborting.begin_transaction()
    aborting.produce(site.inbox, b"aborted", partition=1)
    aborting.flush()
    aborting.abort_transaction()
    kcat = [program("kcat", "kcat"), "-P", "-b", site.broker.address, "-t", site.inbox, "-p", "1"]
    subprocess.run([*kcat, "-H", b"caf\xe9=1"], input=b"6\n7\n", check=True)  # noqa: ASYNC221 - brief
    site.broker.produce(site.inbox, [{"value": b"8", "partition": 1}])

    seen = await site.drain()

    assert sorted(site.values()) == [b"%d" % n for n in range(9)]
    assert [list(e.headers) for e in seen if e.value == b"7"] == [[("caf\ufffd", b"1")]]


async def test_a_damaged_batch_pauses_only_its_partition(site):
    site.fill(4, partitions=2)
    for value in b"to-be-damaged", b"behind":
        site.broker.produce(site.inbox, [{"value": value, "partition": 1}])
    [segment] = (site.broker.folder / "records" / f"{site.inbox}-1").glob("*.log")
    with segment.open("r+b") as file:
        file.seek(file.read().index(b"to-be-damaged"))
        file.write(b"X")

    source, sink = await site.open()
    seen = await site.forward(source, sink, until=lambda: source.health().state == "blocked")
    site.broker.produce(site.inbox, [{"value": b"4", "partition": 0}])
    await source.close()
    assert {b"1", b"3"} <= {envelope.value for envelope in seen}

    source, sink = await site.open(once=True)
    with pytest.raises(RouterError, match=f"{site.inbox}/1/2 is damaged"):
        await site.forward(source, sink)
    await source.close()
    assert sorted(site.values()) == [b"0", b"1", b"2", b"3", b"4"]
    assert site.committed() == [3, 2]
