from router.connectors.kafka.brokers import probe
from tests.support.needs import free_port


async def test_it_shows_the_backlog_and_what_is_missing_and_changes_nothing(site):
    site.fill(4, partitions=2)
    await site.drain()
    site.fill(3, partitions=2)
    before = site.broker.topics()

    found = await probe(site.settings(), [site.out, site.unrouted])

    assert found.ok
    assert found.lines[1:] == [
        f"input {site.inbox}: partitions 2, backlog 3",
        "outputs: 1 of 2 are ready",
        f"missing outputs, which the daemon will create: {site.unrouted}",
    ]
    assert site.broker.topics() == before


async def test_a_missing_input_is_a_fault(site):
    found = await probe(site.settings(), [])
    assert (found.ok, found.lines[1:]) == (False, [f"input {site.inbox}: missing"])


async def test_a_broker_that_is_down_is_named_and_a_second_one_is_tried(site):
    down = f"127.0.0.1:{free_port()}"
    site.fill(1)
    found = await probe(site.settings(kafka={"bootstrap_servers": down}), [])
    assert (found.ok, found.lines) == (
        False,
        [f"kafka: cannot reach Kafka at {down}: Connection refused"],
    )
    assert (
        await probe(site.settings(kafka={"bootstrap_servers": [down, site.broker.address]}), [])
    ).ok
