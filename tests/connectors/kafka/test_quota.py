import asyncio

import pytest
from prometheus_client import REGISTRY
from structlog.testing import capture_logs

from tests.support.commands import wait_until
from tests.support.kafka_admin import limit_producer


@pytest.fixture
def quota(site):
    """A broker lets ten seconds' worth through before it throttles."""
    limit_producer(site.broker.address, "skim-router", 200_000, kind="client-id")
    yield
    limit_producer(site.broker.address, "skim-router", None, kind="client-id")


@pytest.mark.parametrize("delivery", ["at_least_once", "exactly_once"])
async def test_a_backlog_flows_at_a_quota_whose_pauses_outlast_the_timeout(site, quota, delivery):
    values = [b"%05d" % n * 200 for n in range(2600)]
    site.broker.produce(site.broker.create(site.inbox), values)

    with capture_logs() as logs:
        await site.drain(kafka={"delivery": delivery, "timeout_ms": 2000})

    await asyncio.to_thread(wait_until, lambda: site.values() == values)
    warnings = [it["event"] for it in logs if it["log_level"] != "info"]
    assert warnings == ["a quota is slowing the router"]
    throttled = REGISTRY.get_sample_value(
        "router_kafka_throttled_seconds_total", {"group": site.group}
    )
    assert throttled > 2
