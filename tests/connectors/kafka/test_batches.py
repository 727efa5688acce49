"""The encoders are held to aiokafka's. The other tests read their work with confluent-kafka."""

import msgspec
import pytest
from aiokafka import TopicPartition
from aiokafka.protocol.produce import ProduceRequest_v7
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from hypothesis import given
from hypothesis import strategies as st

from router.connectors.kafka.batches import RecordBatch, Stamp
from router.connectors.kafka.requests import Produce
from router.decision import Assignment
from router.pipeline.envelope import Envelope, Outgoing
from tests.support.daemon import decision

MAYBE_BYTES = st.none() | st.binary()


@st.composite
def outgoing(draw):
    value = draw(st.binary()) * draw(st.sampled_from([1, 40, 5000]))
    headers = draw(st.lists(st.tuples(st.text(), MAYBE_BYTES), max_size=9))
    envelope = Envelope(
        value, draw(st.text()), draw(st.integers(-1, 2**62)), draw(MAYBE_BYTES), headers
    )
    name = draw(st.text())
    made = draw(st.sampled_from([None, decision(name, a=0.5), decision(name, status="unreadable")]))
    return Outgoing("t", envelope, value, made, made.topics[0] if made and made.topics else None)


@given(st.lists(outgoing(), min_size=1, max_size=5), st.booleans(), st.integers(0, 2**31 - 1))
def test_a_batch_has_the_bytes_that_aiokafka_would_write(records, transactional, sequence):
    batch = RecordBatch(records, 1 << 30, "none")
    batch.seal(Stamp(7, 3, sequence, transactional))

    twin = DefaultRecordBatchBuilder(2, 0, transactional, 7, 3, sequence, 1 << 30)
    for offset, (read, out) in enumerate(
        zip(DefaultRecordBatch(bytes(batch.data)), records, strict=True)
    ):
        assert read.headers[: len(out.envelope.headers)] == out.envelope.headers
        assert read.headers[-1] == ("router.source", out.envelope.source.encode())
        twin.append(offset, read.timestamp, out.envelope.key, out.value, read.headers)
    assert batch.data == twin.build()


def headers_of(records):
    batch = RecordBatch(records, 1 << 30, "none")
    batch.seal(Stamp(1, 0, 0, False))
    return [dict(read.headers) for read in DefaultRecordBatch(bytes(batch.data))]


def test_every_priority_is_spelled_as_in_the_json():
    shares, envelope = [step / 10_000 for step in range(10_001)], Envelope(b"", "s", 0)
    topics = [Assignment("a", 0.0, share, round(1 - share, 4)) for share in shares]
    written = headers_of([Outgoing("t", envelope, b"", decision("id"), it) for it in topics])
    assert [(it["router.priority"], it["router.probability"]) for it in written] == [
        (msgspec.json.encode(it.priority), msgspec.json.encode(it.probability)) for it in topics
    ]


def test_timestamps_of_every_width_and_sign():
    edges = [0, *(base**power for base, most in [(2, 63), (10, 19)] for power in range(most))]
    times = [sign * edge + step for edge in edges for sign in (1, -1) for step in (-1, 0, 1)]
    times += [-(2**63), 2**63 - 1]
    written = headers_of([Outgoing("t", Envelope(b"", "s", it), b"", None, None) for it in times])
    assert [it["router.timestamp"] for it in written] == [b"%d" % it for it in times]


def test_a_batch_stops_at_its_room_but_takes_one_record_of_any_size():
    records = [Outgoing("t", Envelope(b"", "s", 0), b"x" * 1000, None, None)] * 5
    assert [RecordBatch(records, room, "none").record_count for room in (1, 3500)] == [1, 3]


def test_a_produce_request_has_the_bytes_that_aiokafka_would_write():
    batches = {TopicPartition(*place): bytearray(b"ab") for place in [("a", 1), ("b", 0), ("a", 0)]}
    nested = [("a", [(1, b"ab"), (0, b"ab")]), ("b", [(0, b"ab")])]
    for name in None, "é":
        written = Produce(name, 9, batches).encode()
        assert written == ProduceRequest_v7(name, -1, 9, nested).encode()


@pytest.mark.parametrize("size", [0, 31, 32, 63, 64, 255, 256, 8191, 8192, 65535, 65536, 2**20])
def test_fields_and_batches_at_the_edges_of_each_length_encoding(size):
    wide = [("n" * size, b"v" * size), *[("", None)] * min(size, 40_000)]
    first = Outgoing("t", Envelope(b"", "s", 0, b"k" * size, wide), b"x" * size, None, None)
    tiny = Outgoing("t", Envelope(b"", "s", 0), b"", None, None)
    batch = RecordBatch([first, *[tiny] * min(size, 66_000)], 1 << 30, "none")
    batch.seal(Stamp(1, 0, 0, False))
    read, *rest = list(DefaultRecordBatch(bytes(batch.data)))
    assert (read.key, read.value, read.headers[:-2]) == (b"k" * size, b"x" * size, wide)
    assert [record.offset for record in rest] == list(range(1, 1 + min(size, 66_000)))
