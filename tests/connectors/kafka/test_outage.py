"""The broker stays up, and a relay in front of it fails. The chaos test restarts the broker."""

import asyncio

import pytest

from router.connectors.base import UnfinishedError
from router.errors import TransientError
from tests.support.commands import wait_until
from tests.support.daemon import Daemon


def through(relay, **more):
    return {"bootstrap_servers": relay.address, "timeout_ms": 2000, **more}


async def test_a_batch_whose_answer_was_lost_is_repeated_without_a_duplicate(site, relay):
    site.fill(3)
    source, sink = await site.open(kafka=through(relay, timeout_ms=30_000))
    batch = await site.next_batch(source)
    await sink.publish(site.forwarded(batch)[:1])
    relay.switch("deaf")
    publishing = asyncio.create_task(sink.publish(site.forwarded(batch)[1:]))
    await asyncio.to_thread(wait_until, lambda: len(site.values()) == 3)
    assert not publishing.done()
    relay.switch("open")
    await publishing
    wait_until(lambda: site.values() == [b"0", b"1", b"2"])


@pytest.mark.parametrize(
    ("delivery", "fault"), [("at_least_once", "silent"), ("exactly_once", "cut")]
)
async def test_an_outage_fails_the_batch_shows_in_health_and_passes(site, relay, delivery, fault):
    site.fill(3)
    source, sink = await site.open(kafka=through(relay, delivery=delivery))
    batch = await site.next_batch(source)
    relay.switch(fault)
    with pytest.raises(TransientError):
        await sink.publish(site.forwarded(batch))
    await source.release(batch)
    async with asyncio.timeout(30):
        while {source.health().state, sink.health().state} != {"disconnected"}:
            await source.release(await source.fetch(0.1))

    relay.switch("open")

    again = await site.next_batch(source)
    await sink.publish(site.forwarded(again))
    await source.acknowledge(again)
    wait_until(lambda: site.values() == [b"0", b"1", b"2"])


async def test_an_output_that_is_deleted_is_created_again(site):
    site.fill(1)
    source, sink = await site.open(kafka={"timeout_ms": 2000})
    outgoing = site.forwarded(await site.next_batch(source))
    site.broker.admin().delete_topics([site.out])[site.out].result()
    wait_until(lambda: site.out not in site.broker.topics())
    with pytest.raises(UnfinishedError, match=site.out) as raised:
        await sink.publish(outgoing)
    await raised.value.resume()
    wait_until(lambda: site.values() == [b"0"])


def test_the_daemon_waits_for_its_broker_and_still_stops_in_an_outage(site, relay, toy_model):
    relay.switch("cut")
    site.send_stories("sport", range(5))
    with Daemon(site.config(toy_model, kafka={"bootstrap_servers": relay.address})) as daemon:
        wait_until(lambda: daemon.events("waiting to try again"), timeout=180)
        assert (daemon.get("/healthz")[0], daemon.get("/readyz")[0]) == (200, 503)
        relay.switch("open")
        wait_until(lambda: len(site.routed("sport")) == 5)
        daemon.ready()
        relay.switch("silent")
        assert daemon.stop() == 0
        assert daemon.events("stopped")[0]["routed"] == 5
