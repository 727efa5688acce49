"""A spool entry that commit e6b6224 wrote can still be replayed. Never rewrite those files."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.commands import router
from tests.support.daemon import write_config
from tests.support.kafka import broker, unique  # noqa: F401 - a fixture
from tests.support.toy import story


@pytest.mark.slow
def test_it_comes_back_with_its_key_and_headers(tmp_path, toy_model, broker):  # noqa: F811
    spool = shutil.copytree(Path(__file__).with_name("spool-1"), tmp_path / "spool")
    (entry,) = spool.glob("*.message")
    group = unique("g")
    pointer = [("router.error", b"too_large"), ("router.spool", entry.name.encode())]
    broker.produce(broker.create(f"{group}.dead-letter"), [{"value": b"{}", "headers": pointer}])
    config = write_config(
        tmp_path,
        model=toy_model,
        kafka={"bootstrap_servers": broker.options()["bootstrap.servers"], "group_id": group},
        input={"topics": [broker.create(f"{group}-inbox")]},
        output={"topic": "{group}.{topic}", "spool": spool},
    )

    router("replay", "--config", config)

    (record,) = broker.read(f"{group}.billing")
    assert (record.key(), json.loads(record.value())) == (b"ticket-\xff7", story("billing", 1))
    assert record.headers()[:2] == [("tenant", b"north"), ("empty", None)]
