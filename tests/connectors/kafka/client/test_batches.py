"""The encoders are held to aiokafka's. The other tests read their work with confluent-kafka."""

import json

import numpy as np
import pytest
from aiokafka import TopicPartition
from aiokafka.protocol.produce import ProduceRequest_v7
from aiokafka.record.default_records import DefaultRecordBatch, DefaultRecordBatchBuilder
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from router.connectors.kafka.client.encoding import RecordBatch
from router.connectors.kafka.client.protocol import Produce
from router.connectors.kafka.headers import Consumed, packed
from router.decision import Assignment, Decision
from router.pipeline.envelope import Envelope, Outgoing
from tests.support.daemon import decision
from tests.support.records import batch_of, headers_of

MAYBE_BYTES = st.none() | st.binary()
MAYBE_TEXT = st.none() | st.text(min_size=1)
SHARE = st.integers(0, 10_000).map(lambda steps: steps / 10_000)
BAND = st.sampled_from(["high", "normal", "low"])
DECISION = st.builds(
    Decision,
    topics=st.lists(st.builds(Assignment, st.text(), SHARE, SHARE, SHARE), max_size=1),
    priority=SHARE,
    words_read=st.integers(0, 10**7),
    rule=MAYBE_TEXT,
    error=MAYBE_TEXT,
    urgent=st.booleans(),
    follows=MAYBE_TEXT,
    repeat_of=MAYBE_TEXT,
)


@st.composite
def outgoing(draw):
    value = draw(st.binary()) * draw(st.sampled_from([1, 40, 5000]))
    headers = draw(st.lists(st.tuples(st.text(max_size=8), MAYBE_BYTES), max_size=4))
    envelope = Consumed(
        value, draw(st.text()), draw(st.integers(-1, 2**62)), draw(MAYBE_BYTES), headers
    )
    made = draw(st.none() | DECISION)
    assignment = made.topics[0] if made and made.topics else None
    return Outgoing(
        "t", envelope, value, made, assignment, draw(BAND), part=draw(st.integers(0, 2))
    )


def documented_headers(out):
    """As docs/kafka.md lists them, spelled by Python."""
    envelope, made, own = out.envelope, out.decision, {}
    if made:
        sometimes = {
            "error": made.error,
            "rule": made.rule,
            "urgent": made.urgent and "true",
            "follows": made.follows,
            "repeat_of": made.repeat_of,
        }
        own = {name: value for name, value in sometimes.items() if value} | {
            "id": made.id,
            "topic": out.assignment.topic if out.assignment else "",
            "priority": (out.assignment or made).priority,
            "probability": out.assignment.probability if out.assignment else 0.0,
            "band": out.band,
            "decided_by": made.decided_by or "",
            "words_read": made.words_read,
            "model": made.model,
        }
    part = f"#{out.part}" if out.part else ""
    own["dedupe_key"] = f"{envelope.source}@{envelope.timestamp_ms}{part}"
    own |= {"timestamp": envelope.timestamp_ms, "source": envelope.source}
    return [*envelope.headers, *((f"router.{k}", str(v).encode()) for k, v in own.items())]


@pytest.mark.slow
@given(st.lists(outgoing(), min_size=2, max_size=5), st.booleans(), st.integers(0, 2**31 - 1))
def test_a_batch_has_the_bytes_that_aiokafka_would_write(records, transactional, sequence):
    rows = np.arange(len(records) - 1, 0, -1)
    batch = RecordBatch(packed(records), rows, 1 << 30, "none")
    batch.seal(7, 3, sequence, transactional)

    now = DefaultRecordBatch(bytes(batch.data)).first_timestamp
    twin = DefaultRecordBatchBuilder(2, 0, transactional, 7, 3, sequence, 1 << 30)
    for offset, out in enumerate(records[row] for row in rows):
        twin.append(offset, now, out.envelope.key, out.value, documented_headers(out))
    assert batch.data == twin.build()


@pytest.mark.slow
def test_every_priority_is_spelled_as_in_the_json():
    shares, envelope = [step / 10_000 for step in range(10_001)], Envelope(b"", "s", 0)
    topics = [Assignment("a", 0.0, share, round(1 - share, 4)) for share in shares]
    written = headers_of([Outgoing("t", envelope, b"", decision("id"), it) for it in topics])
    assert [(it["router.priority"], it["router.probability"]) for it in written] == [
        (json.dumps(it.priority).encode(), json.dumps(it.probability).encode()) for it in topics
    ]


def test_counts_of_every_width():
    edges = [base**power for base, most in [(2, 63), (10, 19)] for power in range(most)]
    counts = [edge + step for edge in edges for step in (-1, 0, 1)]
    made = [replace(decision("id"), words_read=count) for count in counts]
    written = headers_of([Outgoing("t", Envelope(b"", "s", 0), b"", it, None) for it in made])
    assert [it["router.words_read"] for it in written] == [b"%d" % it for it in counts]


def test_records_that_outgrow_the_guess_at_their_size_are_whole():
    notes = [b"%d" % number * 1000 for number in range(300)]
    envelopes = [Envelope(b"", "s", 0, headers=[("note", note)]) for note in notes]
    written = headers_of([Outgoing("t", it, b"", None, None) for it in envelopes])
    assert [it["note"] for it in written] == notes


def test_timestamps_of_every_width_and_sign():
    edges = [0, *(base**power for base, most in [(2, 63), (10, 19)] for power in range(most))]
    times = [sign * edge + step for edge in edges for sign in (1, -1) for step in (-1, 0, 1)]
    times += [-(2**63), 2**63 - 1]
    written = headers_of([Outgoing("t", Envelope(b"", "s", it), b"", None, None) for it in times])
    assert [it["router.timestamp"] for it in written] == [b"%d" % it for it in times]


def test_a_batch_stops_at_its_room_but_takes_one_record_of_any_size():
    records = [Outgoing("t", Envelope(b"", "s", 0), b"x" * 1000, None, None)] * 5
    assert [batch_of(records, room).record_count for room in (1, 3500)] == [1, 3]


def test_a_produce_request_has_the_bytes_that_aiokafka_would_write():
    batches = {TopicPartition(*pair): bytearray(b"ab") for pair in [("a", 1), ("b", 0), ("a", 0)]}
    nested = [("a", [(1, b"ab"), (0, b"ab")]), ("b", [(0, b"ab")])]
    for name in None, "é":
        written = Produce(name, 9, batches).encode()
        assert written == ProduceRequest_v7(name, -1, 9, nested).encode()


@pytest.mark.slow
@pytest.mark.parametrize("size", [0, 3, 31, 32, 63, 64, 255, 256, 8191, 8192, 65535, 65536, 2**20])
def test_fields_and_batches_at_the_edges_of_each_length_encoding(size):
    wide = [("n" * size, b"v" * size), *[("", None)] * min(size, 40_000)]
    first = Outgoing("t", Envelope(b"", "s", 0, b"k" * size, wide), b"x" * size, None, None)
    tiny = Outgoing("t", Envelope(b"", "s", 0), b"", None, None)
    batch = batch_of([first, *[tiny] * min(size, 66_000)])
    batch.seal(1, 0, 0, False)
    read, *rest = list(DefaultRecordBatch(bytes(batch.data)))
    assert (read.key, read.value, read.headers[:-3]) == (b"k" * size, b"x" * size, wide)
    assert [record.offset for record in rest] == list(range(1, 1 + min(size, 66_000)))


def test_a_record_may_have_no_value():
    batch = batch_of([Outgoing("t", Envelope(b"", "s", 0, b"key"), None, None, None)])
    batch.seal(1, 0, 0, False)
    assert [(it.key, it.value) for it in DefaultRecordBatch(bytes(batch.data))] == [(b"key", None)]


@pytest.mark.parametrize("name", ["rule", "urgent", "follows", "repeat_of", "dedupe_key"])
def test_a_header_of_ours_that_comes_in_is_not_passed_on(name):
    envelope = Envelope(b"", "s", 0, headers=[(f"router.{name}", b"forged")])
    [written] = headers_of([Outgoing("t", envelope, b"", decision("id"), None)])
    assert b"forged" not in written.values()


def test_a_file_name_that_is_not_unicode_is_written_with_backslashes():
    [written] = headers_of([Outgoing("t", Envelope(b"", "caf\udce9", 0), b"", None, None)])
    assert written["router.source"] == rb"caf\udce9"
