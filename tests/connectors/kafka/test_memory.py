import json

import pytest

from router.connectors.configuration import ConfigFile, load
from router.daemon.runtime import check_routing
from router.daemon.service import drain
from router.errors import RouterError
from router.model import store
from tests.support.daemon import write_config
from tests.support.kafka import broker, headers, unique  # noqa: F401 - broker is a fixture
from tests.support.toy import story

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("delivery", ["at_least_once", "exactly_once"])
def test_the_topic_carries_a_bounded_memory_from_member_to_member(
    broker,  # noqa: F811 - the fixture
    toy_model,
    tmp_path,
    delivery,
):
    inbox, group = broker.create(unique("in")), unique("group")
    config = write_config(
        tmp_path,
        model=toy_model,
        kafka={"bootstrap_servers": broker.address, "group_id": group, "delivery": delivery},
        input={"topics": [inbox]},
        output={"topic": "{group}.all"},
        threads={"follow": True},
        memory={"messages": 100},
    )

    def route(topic, threads):
        broker.produce(inbox, [json.dumps(story(topic, n) | {"thread_id": n}) for n in threads])
        drain(load(config), store.load(toy_model))

    route("billing", [0])
    route("billing", range(1, 101))
    route("sport", [100, 0])
    remembered, forgotten = map(headers, broker.read(f"{group}.all")[-2:])
    assert (remembered["router.topic"], remembered["router.follows"]) == ("billing", "billing-100")
    assert forgotten["router.topic"] == "sport"
    segments = broker.read(f"{group}.memory")
    assert [it.key() for it in segments if it.value() is None] == [segments[0].key()]
    assert not list(tmp_path.glob("*.state"))


def test_the_memory_cannot_be_an_input(toy_model, tmp_path):
    keys = {"input": {"pattern": ".*ory"}, "threads": {"follow": True}}
    with pytest.raises(RouterError, match=r"router\.memory is also an input"):
        check_routing(ConfigFile(write_config(tmp_path, model=toy_model, **keys)))
