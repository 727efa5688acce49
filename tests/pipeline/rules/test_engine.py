import json

import pytest

from tests.support.commands import wait_until
from tests.support.daemon import Daemon, decisions_in, directory_config, drop
from tests.support.toy import story

BILL = json.dumps({**story("billing"), "from": "a@example.com"})
NOTHING = json.dumps({"body": "zzz qqq", "from": "a@example.com"})
ALWAYS = "when: {domain: example.com}"


def topics(decision):
    return [it.topic for it in decision.topics]


@pytest.mark.parametrize(
    ("actions", "expected", "named"),
    [
        (["force: sport"], ["sport"], "r1"),
        (["force: billing"], ["billing"], "r1"),
        (["force: [new, sport]"], ["new", "sport"], "r1"),
        (["add: new"], ["billing", "new"], "r1"),
        (["force: sport", "force: weather"], ["sport"], "r1"),
        (["force: sport", "forbid: sport", "add: new"], ["sport"], "r1"),
        (["forbid: sport", "force: sport", "force: weather"], ["weather"], "r3"),
        (["add: new", "force: sport"], ["sport", "new"], "r2"),
        (["add: new", "forbid: '*'"], ["new"], "r1"),
        (["add: new, forbid: billing"], ["new"], "r1"),
        (["priority: low", "force: sport"], ["sport"], "r2"),
        (["forbid: '*'"], [], "r1"),
    ],
)
def test_no_rule_undoes_an_earlier_one(ruled, actions, expected, named):
    decision = ruled(*(f"{ALWAYS}, {action}" for action in actions))(BILL)
    assert (topics(decision), decision.rule, decision.decided_by) == (expected, named, "rule")
    assert decision.status == ("routed" if expected else "unrouted")


@pytest.mark.parametrize("action", ["forbid: sport", "add: billing"])
def test_a_rule_that_changes_nothing_is_not_named(ruled, action):
    assert ruled(f"{ALWAYS}, {action}")(BILL) == ruled()(BILL)


def test_a_forced_topic_is_certain_and_routes_what_the_model_would_not(ruled):
    assert ruled()(NOTHING).status == "unrouted"
    decision = ruled(f"{ALWAYS}, force: new")(NOTHING)
    assert (decision.status, decision.priority, decision.band) == ("routed", 1.0, "high")
    assert decision.topics[0].probability == 1.0


def test_forbidding_the_only_topic_gives_the_next_best_or_none(ruled):
    body = "invoice payment refund receipt overdue charge rain storm forecast frost"
    mixed = json.dumps({"body": body, "from": "a@example.com"})
    assert topics(ruled()(mixed)) == ["billing"]
    decide = ruled(f"{ALWAYS}, forbid: billing")
    assert topics(decide(mixed)) == ["weather"]
    plain = decide(BILL)
    assert (plain.status, plain.priority, plain.band, plain.rule) == ("unrouted", 0, "low", "r1")


@pytest.mark.parametrize("fallback", ["min_probability: 0", "scorer: forced_choice"])
def test_a_forbidden_topic_never_comes_back(ruled, fallback):
    decide = ruled(f"{ALWAYS}, forbid: '*'", more=f"fallback: {{{fallback}}}")
    assert topics(decide(BILL)) == []


def test_a_topic_condition_sees_what_earlier_rules_left(ruled):
    decide = ruled(
        "when: {topic: 'bill*'}, force: new",
        "when: {topic: billing}, priority: 0.1",
        "when: {topic: new}, priority: 0.5",
        "when: {topic: new}, priority: 0.6",
    )
    assert decide(BILL).priority == 0.5


def test_a_rule_can_catch_what_has_no_topic(ruled):
    decide = ruled("unless: {topic: '*'}, force: other")
    assert (topics(decide(NOTHING)), topics(decide(BILL))) == (["other"], ["billing"])


def test_an_exception_needs_all_its_conditions(ruled):
    decide = ruled(f"{ALWAYS}, unless: {{topic: billing, sender: 'a@*'}}, force: new")
    assert (decide(BILL).rule, decide(NOTHING).rule) == (None, "r1")
    assert decide(BILL.replace("a@", "b@")).rule == "r1"


@pytest.mark.parametrize(
    ("action", "priority", "band"),
    [
        ("raise_priority: 1", 1.0, "high"),
        ("lower_priority: 1", 0.0, "low"),
        ("priority: 0.5", 0.5, "normal"),
    ],
)
def test_a_priority_rule_leaves_the_decider(ruled, action, priority, band):
    decision = ruled(f"{ALWAYS}, {action}")(BILL)
    assert (decision.priority, decision.topics[0].priority) == (priority, priority)
    assert (decision.band, decision.rule) == (band, "r1")
    assert decision.decided_by == ruled()(BILL).decided_by


@pytest.mark.parametrize(
    ("band", "bottom", "top"), [("high", 0.06, 1), ("normal", 0.05, 0.0599), ("low", 0, 0.0499)]
)
@pytest.mark.parametrize("force", ["", "force: billing,"])
def test_a_band_goes_by_the_topics_own_edges(ruled, force, band, bottom, top):
    edges = "topics: {billing: {priority: {high: 0.06, low: 0.05}}}"
    decision = ruled(f"{ALWAYS}, {force} priority: {band}", more=edges)(BILL)
    assert decision.band == band
    assert bottom <= decision.priority <= top


def test_what_has_no_topic_has_no_priority(ruled):
    assert ruled(f"{ALWAYS}, priority: high")(NOTHING) == ruled()(NOTHING)


def test_an_unreadable_message_stays_a_dead_letter(ruled):
    decision = ruled("unless: {topic: sport}, force: new")(bytes(range(256)))
    assert (decision.status, decision.rule) == ("unreadable", None)


@pytest.mark.slow
def test_a_running_daemon_takes_up_a_rule_and_its_new_topic(tmp_path, toy_model):
    with Daemon(directory_config(tmp_path, toy_model)) as daemon:
        daemon.ready()
        rule = {"name": "games", "when": {"topic": "sport"}, "force": "leisure"}
        directory_config(tmp_path, toy_model, rules=[rule])
        wait_until(lambda: daemon.events("reloaded"))
        drop(tmp_path, "sport", [1])
        [decision] = wait_until(lambda: decisions_in(tmp_path))
    assert (decision["rule"], decision["decided_by"]) == ("games", "rule")
    assert len(list((tmp_path / "out/leisure").iterdir())) == 1
