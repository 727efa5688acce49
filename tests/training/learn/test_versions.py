"""The history of versions, and what a switch takes with it, through the commands."""

import json
import shutil
import stat
import time
from dataclasses import replace

import pytest

from router.config.settings import Learning
from router.corrections.backlog import learning_state
from router.corrections.topic_changes import TopicChange
from router.errors import RouterError
from router.model import history, store
from router.training.learn import service
from router.training.learn.updater import Updater
from tests.support.corrections import correction, particular, write_lines
from tests.support.in_process import command
from tests.support.teaching import Setup
from tests.support.toy import story, write_training_data

pytestmark = pytest.mark.slow

ODD = particular("sport", 1)


@pytest.fixture
def router(tmp_path, toy_model):
    return Setup(tmp_path, toy_model)


def test_any_version_can_be_used_and_the_history_is_bounded(router, monkeypatch):
    monkeypatch.setattr(history, "MOST_VERSIONS", 3)
    made = [router.live]
    for number in range(3):
        router.store.append([correction(particular("sport", number), "billing")])
        router.learn()
        made.append(router.live)
    assert router.listed() == [(made[3], "live"), (made[2], "earlier"), (made[1], "earlier")]
    assert len(list(router.folder.glob("model.versions/*"))) == 4  # one copy of the data
    router("models", "use", made[1])
    assert (router.live, store.load(f"{router.model}.previous").id) == (made[1], made[3])
    with pytest.raises(RouterError, match="there is no version"):
        router("models", "use", made[0])
    files = [*router.folder.glob("model.*/*"), router.folder / "model.history"]
    assert {stat.S_IMODE(it.stat().st_mode) for it in files} == {0o600}


def test_training_again_keeps_the_earlier_model_and_what_was_taught(router):
    router.store.append([correction(ODD, "legal")])
    router("topic", "rename", "billing", "Money")
    taught = router.live
    data = write_training_data(router.folder / "more.jsonl", 70)
    command("train", data, "--model", router.model)
    assert router.live != taught
    assert (router.route(ODD), router.route(story("billing"))) == (["legal"], ["Money"])
    router("learn", "--rollback")
    assert router.live == taught


def test_a_rollback_after_a_file_was_swapped_in_restores_the_one_it_replaced(router, tmp_path):
    router.store.append([correction(ODD, "billing")])
    router.learn()
    taught = router.live
    rows = [{**story(it, n), "topics": [it[0]]} for it in ("sport", "weather") for n in range(20)]
    command("train", write_lines(tmp_path / "other.jsonl", rows), "--model", tmp_path / "other")
    shutil.copy(tmp_path / "other", router.model)
    assert "shares no topic" in router("learn", "--rollback")
    assert router.live == taught
    router.model.write_text("damaged")
    router("learn", "--rollback")
    assert router.live == taught


@pytest.mark.parametrize(
    "change", ["rename billing Money", "merge billing weather", "describe Money cooking", None]
)
def test_what_was_rolled_back_stays_away_until_its_version_is_used(router, change):
    first = router.live
    if change:
        router("topic", *change.split())
    else:
        router.store.append([correction(particular("weather", 3), "Money")])
        router.learn()
    changed, topics = router.live, router.topics
    if "Money" in topics:
        router.store.append([correction(particular("billing", 4), "Money")])
    router("models", "use", first)
    router.store.append([correction(ODD, "weather")])
    router.learn()
    assert (router.topics, router.route(ODD)) == (["billing", "sport", "weather"], ["weather"])
    router("models", "use", changed)
    router.learn()
    assert (router.topics, router.route(ODD)) == (topics, ["weather"])


def test_a_later_answer_brings_back_a_topic_that_was_rolled_back(router):
    router.store.append([correction(ODD, "legal")])
    router.learn()
    assert "the topic legal stays out" in router("learn", "--rollback")
    router.store.append([correction(later := particular("weather", 2), "legal")])
    router.learn()
    assert (router.route(later), router.route(ODD)) == (["legal"], ["sport"])
    router("topic", "restore", "legal")
    assert router.route(ODD) == ["legal"]


def test_an_automatic_update_leaves_a_topic_waiting_for_its_approval(router):
    updater = Updater(router.versions)
    updater.learn([TopicChange("rename", "billing", "Money")], hold=True)
    router.store.append([correction(ODD, "weather")])
    service.update(updater)
    assert (router.topics[0], router.route(ODD)) == ("billing", ["weather"])
    router("learn", "--approve")
    service.update(updater)
    assert (router.topics[0], router.route(ODD)) == ("Money", ["weather"])


def test_a_candidate_cannot_bring_back_a_withdrawn_answer(router):
    router.configure(learn={"approve": True})
    router.store.append([correction(ODD, "legal")])
    router.learn()
    router("correct", "--withdraw", ODD["id"])
    with pytest.raises(RouterError, match="learn again"):
        router("learn", "--approve")
    router.learn()
    assert router.listed() == [(router.live, "live")]


def test_no_switch_leaves_a_model_that_the_daemon_would_refuse(router):
    router.store.append([correction(ODD, "legal")])
    router.learn()
    live, earlier = (it for it, _ in router.listed())
    router.configure(output={"routes": {"legal": "lawyers"}})
    router("correct", "--withdraw", ODD["id"])
    data = write_training_data(router.folder / "more.jsonl", 70)
    for line in (
        ("learn", "--rollback"),
        ("models", "use", earlier),
        ("learn", "--once"),
        ("train", data, "--model", router.model),
        ("learn", "--approve"),  # the model that training left waiting
    ):
        with pytest.raises(RouterError, match=r"would refuse .* output\.routes\.legal"):
            router(*line)
        assert router.live == live


def test_rules_routes_and_thresholds_follow_a_renamed_topic(router):
    def configure(name):
        rules = [
            {"name": "give", "when": {"words": "quagga"}, "force": name},
            {"name": "test", "when": {"topic": name}, "urgent": True},
        ]
        (router.folder / "in").mkdir(exist_ok=True)
        output = {"directory": "out", "routes": {name: "accounts"}}
        topics = {name: {"fallback": {"min_probability": 0.2}}}
        router.configure(rules=rules, input={"directory": "in"}, output=output, topics=topics)

    def assert_rules_give(name):
        assert "accounts" in router("check")
        forced, own = write_lines(router.folder / "m", [{"body": "quagga"}, story("billing")]), 1
        decisions = [json.loads(it) for it in router("classify", forced).splitlines()]
        assert [it["topics"][0]["topic"] for it in decisions] == [name] * 2
        assert decisions[own]["urgent"]

    configure("billing")
    router("topic", "rename", "billing", "Money")
    assert_rules_give("Money")
    configure("Money")
    assert_rules_give("Money")
    configure("billing")
    router("learn", "--rollback")
    assert_rules_give("billing")


def test_moves_that_were_learned_never_wait_again(router):
    def junk(numbers):
        moves = (correction(particular("sport", it)) for it in numbers)
        router.store.append([replace(it, origin="imap") for it in moves])

    junk(range(17))
    router.learn()
    junk(range(100, 130))
    assert router("correct", "--list").count("(waiting)") == 30
    outcome = Updater(router.versions).learn()
    assert (outcome.corrections, outcome.waiting) == (17, 30)


def test_a_learner_that_is_not_running_is_noticed(router, monkeypatch):
    keys = Learning(corrections=router.store.path, automatic=True)
    router.store.append([correction(ODD, "billing")])
    assert learning_state(router.model, router.store, keys) == (1, "")
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 4000)
    assert "may not be running" in learning_state(router.model, router.store, keys)[1]


def test_a_topic_that_waits_is_carried_over_to_a_newly_trained_model(router):
    Updater(router.versions).learn([TopicChange("rename", "billing", "Money")], hold=True)
    time.sleep(1)  # versions are dated to the second
    router("train", write_training_data(router.folder / "more.jsonl", 70), "--model", router.model)
    with pytest.raises(RouterError, match="learn again"):
        router("learn", "--approve")
    router.learn()
    router("learn", "--approve")
    assert (router.topics[0], store.load(router.model).manifest.examples) == ("Money", [70] * 3)
