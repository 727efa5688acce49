import json
import shutil
import subprocess

import pytest
from typer.testing import CliRunner

from router.cli.app import build
from router.corrections.file import CorrectionsFile
from router.errors import RouterError
from router.training.learn.feedback import HEADER
from tests.support.commands import ROUTER, wait_until
from tests.support.corrections import particular, write_lines
from tests.support.daemon import Daemon, write_config
from tests.support.kafka import broker, unique  # noqa: F401 - a fixture
from tests.support.toy import story, write_training_data


@pytest.fixture
def model(tmp_path, toy_model):
    return shutil.copy(toy_model, tmp_path / "model")


@pytest.fixture
def data(tmp_path):
    return write_training_data(tmp_path / "data.jsonl")


def learn(*arguments):
    line = ["learn", *map(str, arguments)]
    return CliRunner().invoke(build(), line, catch_exceptions=False).output


@pytest.mark.slow
def test_a_typed_file_is_learned_and_rolled_back(tmp_path, model, data):
    trained = model.read_bytes()
    path = write_lines(tmp_path / "c.jsonl", [{**particular("sport", 1), "topics": ["legal"]}, {}])
    said = " ".join(learn(data, "--corrections", path, "--model", model).split())
    assert "corrections that hold 1 of 1 new topics legal" in said
    assert 'c.jsonl, line 2: needs one key "topics"' in said
    assert model.read_bytes() != trained
    learn("--rollback", "--model", model)
    assert model.read_bytes() == trained


@pytest.mark.slow
def test_a_refusal_says_so_and_changes_no_file(tmp_path, model, data):
    rows = [{**story("sport", n), "topics": ["billing"]} for n in range(200)]
    path = write_lines(tmp_path / "c.jsonl", rows)
    before = model.read_bytes(), path.read_bytes()
    with pytest.raises(RouterError, match=r"(?s)clearly worse.*corrections stay stored"):
        learn(data, "--corrections", path, "--model", model)
    assert (model.read_bytes(), path.read_bytes()) == before


def test_a_mistyped_corrections_file_is_not_taken_for_an_empty_one(tmp_path, model, data):
    with pytest.raises(RouterError, match="do not exist"):
        learn(data, "--corrections", tmp_path / "typo", "--model", model)


def test_live_corrections_change_a_running_daemon(broker, tmp_path, model, data):  # noqa: F811
    name, inbox = unique("live"), broker.create(unique("inbox"))
    config = write_config(
        tmp_path,
        model=model,
        kafka={"bootstrap_servers": broker.address, "group_id": name},
        input={"topics": [inbox]},
        output={"topic": "{group}.{topic}"},
        metrics={"port": 0},
        learn={"corrections": "corrections.jsonl", "feedback_topic": f"{name}.feedback"},
    )
    by_kafka, by_file = (json.dumps(particular("sport", n)).encode() for n in (1, 2))

    def arrives(raw, topic):
        broker.produce(inbox, [raw])
        return f"{name}.{topic}" in broker.topics() and broker.read(f"{name}.{topic}")

    log = tmp_path / "learn.log"
    with Daemon(config) as daemon, log.open("w") as errors:
        learner = subprocess.Popen([*ROUTER, "learn", data, "--config", config], stderr=errors)
        try:
            daemon.ready()
            wait_until(lambda: "following the feedback topic" in log.read_text(), 180)
            broker.produce(
                f"{name}.feedback", [{"value": by_kafka, "headers": [(HEADER, "legal")]}]
            )
            assert wait_until(lambda: arrives(by_kafka, "legal"), 180)[0].value() == by_kafka
            CorrectionsFile(tmp_path / "corrections.jsonl").add(by_file, ["travel"], "imap")
            assert wait_until(lambda: arrives(by_file, "travel"), 180)[0].value() == by_file
            learner.terminate()
            assert learner.wait(60) == 0
        finally:
            learner.kill()
    assert broker.committed(f"{name}.learn", f"{name}.feedback") == [1]
