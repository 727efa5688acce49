import json
import random
from functools import partial
from pathlib import Path

import msgspec
import pytest

from router.connectors.base import UnfinishedError
from router.connectors.kafka.client.cluster import Address
from router.connectors.kafka.replay import restored
from router.connectors.kafka.sink import put_in_spool
from router.errors import RouterError, TransientError
from router.pipeline.envelope import Envelope, Outgoing
from router.storage.spool import Spool
from tests.support.daemon import decision
from tests.support.kafka import headers


def routed(topic, value, **fields):
    made = decision("m", grain=0.5)
    return Outgoing(topic, Envelope(value, "in/0/1", 0, **fields), value, made, made.topics[0])


def spooled(pointer):
    return Path(json.loads(pointer)["spool"])


def noise(size):
    return random.Random(size).randbytes(size)


@pytest.mark.parametrize(("limit", "size"), [(2000, 3000), (1_000_000, 3_000_000)])
async def test_a_record_too_large_is_spooled_and_its_neighbours_go_on(site, limit, size):
    site.broker.create(site.out, config={"max.message.bytes": limit})
    small = [b"%d" % n for n in range(40)]
    outgoing = [routed(site.out, value) for value in small]
    outgoing.insert(17, routed(site.out, noise(size), key=b"k", headers=[("trace", b"1")]))

    await (await site.open_sink()).publish(outgoing)

    assert site.values() == small
    [pointer] = site.broker.read(site.dead_letter)
    path = spooled(pointer.value())
    assert path.read_bytes() == noise(size)
    wanted = {"router.error": "too_large", "router.spool": path.name, "router.id": "m"}
    assert wanted.items() | {("trace", "1")} <= headers(pointer).items()
    assert pointer.key() == b"k"


@pytest.mark.parametrize("compression", ["none", "zstd"])
async def test_a_limit_learned_from_one_large_record_spools_no_small_ones(site, compression):
    sink = await site.open_sink(kafka={"compression": compression})
    broker = Address("127.0.0.1", site.broker.port)
    while not sink._limit.is_cause_of_hang_up(broker, 150_000, is_one_record=True):
        pass
    small = [noise(1000 + n) for n in range(400)]

    await sink.publish([routed(site.out, value) for value in [*small, noise(150_000)]])

    assert (site.values(), sink.spooled) == (small, 1)


async def test_a_huge_record_that_fits_when_compressed_is_delivered(site):
    await (await site.open_sink()).publish([routed(site.out, b"grain " * 1_000_000)])
    assert site.values() == [b"grain " * 1_000_000]


async def test_a_record_that_a_compacted_topic_rejects_is_kept(site):
    site.broker.create(site.out, config={"cleanup.policy": "compact"})
    outgoing = [routed(site.out, b"keyless"), routed(site.out, b"keyed", key=b"k")]
    await (await site.open_sink()).publish(outgoing)
    assert site.values() == [b"keyed"]
    assert [headers(r)["router.error"] for r in site.broker.read(site.dead_letter)] == ["rejected"]


async def test_one_dead_letter_stands_for_all_destinations_and_huge_headers(site):
    first = routed(site.out, b"small", key=noise(600_000), headers=[("big", noise(700_000))])
    second = msgspec.structs.replace(first, destination=site.unrouted)

    await (await site.open_sink()).publish([first, second])

    [pointer] = site.broker.read(site.dead_letter)
    whole = restored(
        Spool(site.settings().spool_folder), Envelope(b"", "", 0), headers(pointer)["router.spool"]
    )
    assert (whole.value, whole.key) == (b"small", first.envelope.key)
    assert whole.headers == first.envelope.headers


async def test_without_a_writable_spool_the_batch_is_not_acknowledged(site):
    (site.folder / "file").touch()
    sink = await site.open_sink(output={"spool": site.folder / "file" / "spool"})
    with pytest.raises(TransientError, match="cannot write in the spool"):
        await sink.publish([routed(site.out, noise(2_000_000))])
    await sink.publish([routed(site.out, b"next")])
    assert (site.values(), site.values(site.dead_letter)) == ([b"next"], [])


async def test_while_the_spool_fails_what_was_published_is_not_sent_again(site):
    (obstacle := site.folder / "file").touch()
    sink = await site.open_sink(output={"spool": obstacle / "spool"})
    step = partial(sink.publish, [routed(site.out, it) for it in (b"a", noise(2_000_000), b"b")])
    for _ in range(3):
        with pytest.raises(UnfinishedError, match="cannot write in the spool") as raised:
            await step()
        step = raised.value.resume
    obstacle.unlink()
    await step()
    assert (site.values(), len(site.values(site.dead_letter))) == ([b"a", b"b"], 1)


async def test_the_spool_holds_the_message_and_not_its_decision(site):
    out = routed(site.out, b"the message")
    out.value = msgspec.json.encode(out.decision)
    pointer = put_in_spool(Spool(site.settings().spool_folder), out, "rejected", site.dead_letter)
    assert spooled(pointer.value).read_bytes() == b"the message"


async def test_a_damaged_foreign_or_newer_file_is_not_restored(site):
    spool, blank = Spool(site.settings().spool_folder), Envelope(b"", "", 0)
    path = spooled(put_in_spool(spool, routed("t", b"whole"), "too_large", "d").value)
    assert restored(spool, blank, path.name).value == b"whole"
    assert restored(spool, blank, f"../{spool.folder.name}/{path.name}") is None
    path.write_bytes(b"who")
    assert restored(spool, blank, path.name) is None
    path.with_suffix(".json").write_text('{"version": 2}')
    with pytest.raises(RouterError, match="newer"):
        restored(spool, blank, path.name)
