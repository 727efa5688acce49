import os
import subprocess

import pytest

from tests.support.commands import ROUTER, router
from tests.support.daemon import directory_config, write_config
from tests.support.kafka import broker, unique  # noqa: F401 - broker is a fixture
from tests.support.needs import program

pytestmark = pytest.mark.slow

MESSAGES = [b'{"id": 1}', b'{"id": 2}', b"\0binary"]


@pytest.fixture
def inbox(tmp_path):
    (inbox := tmp_path / "in").mkdir()
    (inbox / "a.jsonl").write_bytes(b"\n".join(MESSAGES[:2]))
    (inbox / "b").write_bytes(MESSAGES[2])
    return inbox


@pytest.mark.usefixtures("inbox")
def test_it_forwards_to_a_directory_without_a_model(tmp_path):
    config = directory_config(tmp_path, model=None)
    router("check", "--ingest", "--config", config)
    router("ingest", "--config", config, "--once")
    assert {path.read_bytes() for path in (tmp_path / "out").iterdir()} == set(MESSAGES)


def test_a_file_that_cannot_be_read_holds_up_no_other_and_fails_the_run(tmp_path, inbox):
    (inbox / "a.jsonl").chmod(0)
    line = [*ROUTER, "ingest", "--config", directory_config(tmp_path, model=None), "--once"]
    if os.geteuid() == 0:  # root reads anything, unless it gives that up
        powerless = "--bounding-set=-dac_override,-dac_read_search"
        line = [program("setpriv", "util-linux"), powerless, *line]
    done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 1 and f"cannot be read, such as {inbox}/a.jsonl" in done.stderr
    assert [path.read_bytes() for path in (tmp_path / "out").iterdir()] == MESSAGES[2:]


def test_it_forwards_to_one_kafka_topic(tmp_path, inbox, broker):  # noqa: F811 - the fixture
    topic = broker.create(unique("inbox"), partitions=4)
    config = write_config(
        tmp_path,
        kafka={"bootstrap_servers": broker.address, "group_id": unique("ingest")},
        input={"directory": inbox},
        output={"topic": topic},
        metrics={"port": None},
    )
    router("ingest", "--config", config, "--once")
    records = broker.read(topic)
    assert sorted(record.value() for record in records) == sorted(MESSAGES)
    assert len({record.partition() for record in records}) == 2  # one for each file


@pytest.mark.parametrize(
    ("output", "expected"),
    [({}, "needs the name of one topic"), ({"topic": "a"}, "round for ever")],
)
def test_it_needs_one_topic_that_is_not_its_input(tmp_path, output, expected):
    config = write_config(tmp_path, input={"topics": ["a"]}, output=output)
    assert expected in router("ingest", "--config", config, check=False).stderr
