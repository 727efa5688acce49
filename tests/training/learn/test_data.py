"""An update has what it needs, whatever becomes of the model's sources."""

import json
import shutil

import pytest
from confluent_kafka import TopicPartition

from router.message import Message
from router.model import store
from router.training.datasets.example import Example
from router.training.learn import data
from tests.support.corrections import correction, particular, write_lines
from tests.support.in_process import command
from tests.support.kafka import broker, unique  # noqa: F401 - a fixture
from tests.support.teaching import Setup
from tests.support.toy import WORDS, story, write_training_data

pytestmark = pytest.mark.slow


@pytest.fixture
def router(tmp_path, toy_model):
    (tmp_path / "here").mkdir()
    return Setup(tmp_path / "here", toy_model)


def examples(model):
    manifest = store.load(model).manifest
    return dict(zip(manifest.topics, manifest.examples, strict=True))


def test_a_folder_can_be_moved_with_its_data_or_without(router, tmp_path):
    router("train", write_training_data(router.folder / "data.jsonl", 30), "--model", router.model)
    router.store.append([correction(particular("sport", 1), "billing")])
    moved = router.folder.rename(tmp_path / "there")
    learn = "learn", "--model", moved / "model", "--corrections", moved / "corrections.jsonl"
    write_training_data(moved / "data.jsonl", 40)
    command(*learn)
    assert examples(moved / "model") == {"billing": 41, "sport": 40, "weather": 40}
    (moved / "data.jsonl").unlink()
    (moved / "corrections.jsonl").write_text("")
    assert "the copy that is kept with the model" in command(*learn)
    assert examples(moved / "model") == dict.fromkeys(WORDS, 40)


def test_deleted_folders_stop_nothing_and_their_topics_can_be_retired(router):
    for topic, name in [*zip(WORDS, WORDS, strict=True), ("sport", "games")]:
        (folder := router.folder / "mail" / name).mkdir(parents=True)
        for number in range(20):
            told = particular(topic, f"{name}{number}")
            (folder / f"{number}.json").write_text(json.dumps(told | {"title": name}))
    router("train", router.folder / "mail", "--model", router.model)
    for name in "games", "weather":
        shutil.rmtree(router.folder / "mail" / name)
    (router.folder / "mail/billing/0.json").unlink()
    assert "the data no longer has games, weather" in router.learn()
    assert examples(router.model) == {"billing": 19, "games": 20, "sport": 20, "weather": 20}
    for name in "games", "weather":
        router("topic", "retire", name)
    assert router.topics == ["billing", "sport"]


def test_a_pool_that_retention_has_shrunk_is_made_up_from_the_copy(router, broker):  # noqa: F811
    stream = broker.create(unique("stream"))
    broker.produce(stream, [json.dumps(story(it, n)).encode() for n in range(50) for it in WORDS])
    router.configure(kafka={"bootstrap_servers": broker.address})
    labelled = write_lines(
        router.folder / "d.jsonl",
        [{**story(it, -n), "topics": [it]} for n in range(1, 21) for it in ("sport", "billing")],
    )
    router("train", labelled, "--unlabelled", f"kafka:///{stream}", "--model", router.model)
    trained = router.live
    admin = broker.admin()
    for done in admin.delete_records([TopicPartition(stream, 0, 145)]).values():
        done.result(60)
    router.learn()
    assert router.live == trained


def test_the_copy_is_bounded(monkeypatch):
    many = [Example(Message(**particular("sport", it)), ("sport",)) for it in range(400)]
    monkeypatch.setattr(data, "MOST_KEPT_CHARACTERS", 20_000)
    assert 5_000 < len(data.TrainingData(many).packed()) < 25_000
