"""Approval, changes to topics and the guards, through the commands."""

import shutil
from dataclasses import replace

import pytest

from router.errors import RouterError
from router.model import store
from router.training.learn.updater import Updater
from tests.support.corrections import correction, particular, write_lines
from tests.support.in_process import command
from tests.support.teaching import Setup
from tests.support.toy import story

pytestmark = pytest.mark.slow


@pytest.fixture
def router(tmp_path, toy_model):
    return Setup(tmp_path, toy_model)


def test_a_candidate_waits_for_approval(router):
    router.configure(learn={"approve": True})
    trained, odd = router.model.read_bytes(), particular("sport", 1)
    router.store.append([correction(odd, "legal")])
    assert "It waits for" in router.learn()
    router("learn", "--reject")
    with pytest.raises(RouterError, match="no model is waiting"):
        router("learn", "--approve")
    router.learn()
    with pytest.raises(RouterError, match="has taken the place of the candidate"):
        router.versions.approve("another")
    assert router.model.read_bytes() == trained
    router("learn", "--approve")
    assert router.route(odd) == ["legal"]
    router("learn", "--rollback")
    assert router.model.read_bytes() == trained


def test_a_running_learner_respects_a_rollback_but_not_a_newly_trained_model(router, toy_model):
    updater = Updater(router.versions)
    assert not router.versions.backlog().is_due
    router.store.append([correction(particular("sport", 1), "legal")])
    assert router.versions.backlog().is_due
    updater.learn()
    assert not router.versions.backlog().is_due
    for _ in range(2):
        router.versions.roll_back()
        assert not router.versions.backlog().is_due
    shutil.copy(toy_model, router.model)
    assert router.versions.backlog().is_due


def test_a_renamed_topic_keeps_its_corrections_and_its_old_name_follows_it(router):
    before, after = particular("sport", 1), particular("weather", 2)
    router.store.append([correction(before, "billing")])
    router("topic", "rename", "billing", "Money")
    router.store.append([correction(after, "billing")])
    said = router.learn()
    assert "from 180 messages" in said
    assert router.topics == ["Money", "sport", "weather"]
    assert [router.route(it) for it in (before, after, story("billing"))] == [["Money"]] * 3
    assert [line.split("\t")[1] for line in router("correct", "--list").splitlines()] == [
        "Money"
    ] * 2


def test_a_merge_is_not_taken_for_a_loss_and_can_be_restored(router):
    trained = store.load(router.model).id
    router("topic", "merge", "sport", "weather")
    assert (router.topics, router.route(story("sport"))) == (["billing", "weather"], ["weather"])
    router("topic", "restore", "sport")
    assert store.load(router.model).id == trained


def test_a_retired_topic_stays_away(router):
    router("topic", "retire", "sport")
    router.store.append([correction(particular("billing", 1), "sport")])
    router.learn()
    assert router.topics == ["billing", "weather"]
    with pytest.raises(RouterError, match="sport is retired"):
        router(
            "correct", write_lines(router.folder / "m.json", [story("sport")]), "--topic", "sport"
        )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("rename biling Money", "no topic biling.*billing"),
        ("rename billing Sport", "there is a topic sport already"),
        ("merge billing Money", "no topic Money"),
        ("merge billing billing", "two different names"),
        ("restore billing", "no change to take back"),
        ("retire billing now", "write it as"),
        ("describe Billing money", "spells Billing as billing"),
        ("retire weather", "the rule storms gives weather"),
        ("merge sport weather", "output.routes.sport: the model has no such topic"),
    ],
)
def test_a_change_that_makes_no_sense_is_refused_and_not_stored(router, arguments, cause):
    rule = {"name": "storms", "when": {"words": "storm"}, "force": "weather"}
    router.configure(rules=[rule], output={"routes": {"sport": "games"}})
    with pytest.raises(RouterError, match=cause):
        router("topic", *arguments.split())
    assert not router.store.path.exists()


def test_a_model_from_descriptions_learns_corrections_and_a_new_topic(router):
    topics, more = router.folder / "topics.yaml", router.folder / "more.yaml"
    topics.write_text("billing: invoices, payments and refunds\nsport: football matches\n")
    more.write_text("weather: rain, storms, frost and sunshine\n")
    router("train", "--topics", topics, "--model", router.model)
    router.store.append([correction(odd := particular("sport", 1), "billing")])
    assert "micro-F1" not in router.learn("--topics", more)
    more.unlink()
    router("topic", "rename", "sport", "games")
    assert router.topics == ["billing", "games", "weather"]
    assert (router.route(odd), router.route(story("weather"))) == (["billing"], ["weather"])
    router("topic", "restore", "weather")
    assert router.topics == ["billing", "games"]


@pytest.mark.parametrize(("word", "learned"), [("--confirm", 22), ("--discard", 1)])
def test_a_mass_of_moves_waits_for_the_users_word(router, word, learned):
    moves = [correction(particular("sport", number)) for number in range(21)]
    moves.append(correction(particular("billing", 0), "legal"))
    router.store.append([replace(it, origin="imap") for it in moves])
    said = router.learn()
    assert "21 moves were made at once" in said
    assert "1 of 1" in said
    assert router("correct", "--list").count("imap (waiting)") == 21
    router("correct", word)
    outcome = Updater(router.versions).learn()
    assert (outcome.corrections, outcome.waiting) == (learned, 0)


def test_waiting_moves_do_not_come_in_as_training_data(router):
    moved = [correction(story("sport", -number), "sport") for number in range(1, 52)]
    router.store.append([replace(it, origin="imap") for it in moved])
    router.learn()
    assert store.load(router.model).manifest.examples == [60, 9, 60]


def test_a_model_that_records_no_data_asks_for_it(router):
    store.save(replace(store.load(router.model), sources=None), router.model)
    with pytest.raises(RouterError, match="give the training data as DATA"):
        router.learn()


def test_a_model_cannot_choose_where_a_password_goes(router):
    model = store.load(router.model)
    sources = type(model.sources)(data=("imaps://me@127.0.0.1:1",))
    store.save(replace(model, sources=sources), router.model)
    with pytest.raises(RouterError, match="give a --config that names it"):
        router.learn()


def test_a_correction_records_who_made_it(router):
    path = write_lines(router.folder / "m.json", [story("sport")])
    router("correct", path, "--topic", "billing", "--by", "ann@example.org")
    assert [it.by for it in router.store.read().corrections] == ["ann@example.org"]
    assert "\tcommand (ann@example.org)\t" in router("correct", "--list")


@pytest.mark.parametrize(
    "changes", [["merge sport weather", "rename Money Cash"], ["restore billing"]]
)
def test_a_rejection_takes_back_the_topic_changes_that_waited(router, changes):
    router.configure(learn={"approve": True})
    router("topic", "rename", "billing", "Money")
    router("learn", "--approve")
    for change in changes:
        router("topic", *change.split())
    said = command("learn", "--reject", "--model", router.model)
    assert said.splitlines()[1:] == [f"Taken back: {change}" for change in changes]
    router.learn()
    assert not router.versions.backlog().history.candidate
    assert router.topics == ["Money", "sport", "weather"]


def test_a_rejection_takes_back_a_topics_file_but_no_change_that_is_in_use(router):
    router("topic", "rename", "billing", "Money")
    router.configure(learn={"approve": True})
    (topics := router.folder / "topics.yaml").write_text("food: recipes and cooking\n")
    router.learn("--topics", topics)
    router("learn", "--reject")
    assert [it.action for it in router.store.read().changes.in_force] == ["rename"]


def test_an_answer_for_one_topic_is_learned_without_speaking_for_the_rest(router):
    kept, denied = particular("sport", 1), particular("sport", 2)
    router("correct", write_lines(router.folder / "a.json", [kept]), "--no", "billing")
    router("correct", write_lines(router.folder / "b.json", [denied]), "--no", "Sport")
    assert "2 of 2" in router.learn()
    assert (router.route(kept), router.route(denied)) == (["sport"], [])
