import json

import pytest

from router.config.settings import Settings
from router.model import store
from router.pipeline.decider import Decider
from router.pipeline.envelope import Envelope
from tests.support.models import topics_of
from tests.support.toy import story

OUTAGE = {"subject": "OUTAGE: production down", "body": "Nothing loads"}


def ticket(**fields):
    return json.dumps({**story("billing"), **fields})


def test_an_unrouted_message_can_be_urgent(ruled):
    made = ruled("when: {subject: outage}, urgent: true")(json.dumps(OUTAGE))
    assert (made.status, made.urgent, made.priority, made.band) == ("unrouted", True, 1, "high")
    assert made.rule == "r1"


def test_urgency_outranks_an_earlier_priority_and_keeps_the_topic(ruled):
    decide = ruled("when: {topic: billing}, priority: low", "when: {field: {p: 1}}, urgent: true")
    made = decide(ticket(p=1))
    assert [(it.topic, it.priority) for it in made.topics] == [("billing", 1)]
    assert (made.band, made.rule, made.urgent) == ("high", "r2", True)
    assert made.decided_by != "rule" and not decide(ticket(p=2)).urgent


@pytest.mark.parametrize(
    ("asked", "fields", "matches"),
    [
        ("priority: urgent", {"priority": "URGENT"}, True),
        ("priority: urgent", {"priority": "not urgent"}, False),
        ("priority: urgent", {}, False),
        ("meta.severity: [P0, P1]", {"meta": {"severity": "P1"}}, True),
        ("meta.severity: P1", {"meta": "P1"}, False),
        ("tags: vip", {"tags": ["new", "vip"]}, True),
        ("vip: true", {"vip": True}, True),
        ("vip: true", {"vip": False}, False),
        ("level: 0", {"level": 0}, True),
        ("owner: '*'", {"owner": None}, False),
        ("a: x, b: y", {"a": "x", "b": "z"}, False),
    ],
)
def test_a_records_own_fields(ruled, asked, fields, matches):
    assert ruled(f"when: {{field: {{{asked}}}}}, urgent: true")(ticket(**fields)).urgent == matches


@pytest.mark.parametrize(
    ("words", "text", "matches"),
    [
        ("refund*", "two Refunds", True),
        ("refund*", "a refund", True),
        ("refund*", "nonrefundable refun", False),
        ("refund", "refunds", False),
        ("past du*", "it is past-due", True),
        ("past du*", "due past", False),
        ("internationalisatio*", "Internationalisation", True),
        ("störung*", "STÖRUNGEN", True),
        ("störung*", "stören", False),
        ("авари*", "Авария", True),
        ("故障*", "系统故障了", True),
        ("re*', 'refunded*", "red", True),
    ],
)
def test_a_trailing_star_takes_any_ending(ruled, words, text, matches):
    assert ruled(f"when: {{words: ['{words}']}}, urgent: true")(text).urgent == matches


def test_the_unsure_go_to_a_review_queue(ruled):
    decide = ruled("when: {probability_below: 0.6}, force: review")
    assert topics_of(decide(json.dumps(OUTAGE))) == ["review"]
    assert topics_of(decide(ticket())) == ["billing"]


def test_a_band_is_that_of_the_best_topic(ruled):
    rule = "when: {band: [high]}, add: desk"
    assert "desk" in topics_of(ruled(rule, more="priority: {high: 0, low: 0}")(ticket()))
    assert topics_of(ruled(rule, more="priority: {high: 0, low: 0}")(json.dumps(OUTAGE))) == []


def test_kafka_headers_and_the_input_topic_are_seen_and_hits_counted(toy_model):
    when = {"kafka_header": {"Tier": "gold"}, "input_topic": "support.*"}
    written = [
        {"name": "gold", "when": when, "urgent": True},
        {"name": "bills", "when": {"topic": "billing"}, "priority": "low"},
        {"name": "idle", "when": {"topic": "sport"}, "priority": "low"},
    ]
    decider = Decider(store.load(toy_model), Settings.model_validate({"rules": written}))
    raw, gold = ticket().encode(), [("tier", None), ("tier", b"\xff"), ("tier", b"Gold")]
    envelopes = [
        Envelope(raw, "support.eu/0/1", 0, headers=gold),
        Envelope(raw, "sales/0/1", 0, headers=gold),
        Envelope(raw, "support.eu/0/2", 0),
    ]
    decisions, messages, _ = decider.decide([raw] * 3)
    assert not any(it.urgent for it in decisions)
    matches = decider.rules.match([raw] * 3, messages, envelopes)
    decisions = decider.rules.overrule_all(matches, decisions)
    assert [it.urgent for it in decisions] == [True, False, False]
    assert sorted(decider.rules.hits(matches)) == ["bills"] * 3 + ["gold"]
