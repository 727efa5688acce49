"""The real broker, with some versions hidden from the list that it offers."""

import ast
from pathlib import Path

import pytest

from router.connectors import kafka
from router.connectors.kafka.brokers import probe
from router.connectors.kafka.client.cluster import Connection
from router.errors import RouterError

METADATA, OFFSET_FETCH, HEARTBEAT, CREATE_TOPICS, INIT_PRODUCER_ID = 3, 9, 12, 19, 22
FETCH, OFFSET_COMMIT, TXN_OFFSET_COMMIT, DESCRIBE_CONFIGS = 1, 8, 28, 32


@pytest.fixture
def highest(monkeypatch):
    """Give it the highest version of an API, or None to hide the API."""
    limits, send = {}, Connection.send

    async def limited(self, *arguments):
        response = await send(self, *arguments)
        if offered := getattr(response, "api_versions", None):
            capped = ((key, low, limits.get(key, high)) for key, low, high in offered)
            response.api_versions = [it for it in capped if it[2] is not None]
        return response

    monkeypatch.setattr(Connection, "send", limited)
    return limits


async def test_a_broker_from_before_kafka_2_5_serves_at_least_once_alone(site, highest):
    highest |= {FETCH: 10, METADATA: 5, OFFSET_COMMIT: 3, OFFSET_FETCH: 3, HEARTBEAT: 1}
    highest |= {TXN_OFFSET_COMMIT: 2, DESCRIBE_CONFIGS: None}
    site.fill(6, partitions=3)
    exactly_once = {"delivery": "exactly_once"}

    refusal = await probe(site.settings(kafka=exactly_once), [site.out])
    assert not refusal.ok and "exactly_once needs Kafka 2.5" in refusal.lines[-1]
    with pytest.raises(RouterError, match=r"exactly_once needs Kafka 2\.5"):
        await site.drain(kafka=exactly_once)

    found = await probe(site.settings(), [site.out])
    assert found.ok and "does not tell rights" in found.lines[1]
    await site.drain()
    assert sorted(site.values()) == [b"%d" % n for n in range(6)]
    assert site.committed() == [2, 2, 2]


@pytest.mark.parametrize(
    ("api", "name"), [(INIT_PRODUCER_ID, "InitProducerId"), (CREATE_TOPICS, "CreateTopics")]
)
async def test_a_missing_api_is_named_and_not_retried(site, highest, api, name):
    highest[api] = None
    with pytest.raises(RouterError, match=f"does not offer the {name} API"):
        await site.open_sink()


def test_no_private_name_of_aiokafka_is_used():
    """Every private attribute that the connector touches is one that it defines itself."""
    used, defined = set(), {"_replace"}
    for path in Path(kafka.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute):
                (defined if isinstance(node.ctx, ast.Store) else used).add(node.attr)
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                defined.add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                defined.add(node.id)
            elif isinstance(node, ast.ImportFrom) and node.module.startswith("aiokafka"):
                used |= {*node.module.split("."), *(it.name for it in node.names)}
    private = {name for name in used if name.startswith("_") and not name.endswith("__")}
    assert private - defined == set()
    inherited = {name for base in Connection.__bases__ for name in vars(base) if name[0] == "_"}
    assert {name for name in inherited & vars(Connection).keys() if name[-1] != "_"} == set()
