from itertools import product

import pytest

from router.corrections.correction import Correction
from router.message import Message
from tests.support.models import topics_of
from tests.support.toy import story

ON = {"threads": {"follow": True}}


def mail(name, topic, *parents, header="References"):
    text = story(topic) if topic else {"title": "Hello", "body": "Nothing much"}
    linked = f"{header}: {' '.join(f'<{it}>' for it in parents)}\n" if parents else ""
    head = f"From: ann@a.example\nMessage-ID: <{name}>\n{linked}Subject: {text['title']}"
    return f"{head}\n\n{text['body']}"


def ticket(name, topic, thread, **more):
    return {**story(topic), "id": name, "thread_id": thread, **more}


def told(decisions):
    return [(*topics_of(it), it.follows) for it in decisions]


@pytest.mark.slow
@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize(
    "thread",
    [
        [mail("a", "billing"), mail("b", "sport", "a"), mail("c", "weather", "a", "unseen")],
        [
            mail("a", "billing"),
            mail("b", "sport", "a", header="In-Reply-To"),
            mail("c", None, "b", header="In-Reply-To"),
        ],
        [mail("a", "billing", "ours"), mail("b", "sport", "ours"), mail("c", "sport", "ours", "x")],
        [ticket("a", "billing", 7), ticket("b", "sport", 7), ticket("c", "weather", "7")],
        [
            {**story("billing"), "id": "a", "message_id": "<m@x>"},
            {**story("sport"), "id": "b", "in_reply_to": "<m@x>"},
            {**story("sport"), "id": "c", "in_reply_to": "b"},
        ],
    ],
)
def test_replies_go_where_their_thread_went(desk, thread, together):
    decide = desk(**ON).decide
    made = decide(*thread) if together else [decide(it)[0] for it in thread]
    assert told(made) == [("billing", None), ("billing", "a"), ("billing", "a")]
    assert [it.decided_by == "thread" for it in made] == [False, True, True]
    assert len({it.band for it in made}) == 1


def test_strangers_and_an_unrouted_start(desk):
    made = desk(**ON).decide(
        mail("a", None),
        mail("b", "sport", "a"),
        mail("c", "billing", "a"),
        mail("d", "weather", "z"),
    )
    assert told(made) == [(None,), ("sport", None), ("sport", "b"), ("weather", None)]


def test_a_rule_outranks_the_thread_for_one_message(desk):
    rules = [
        {"name": "law", "when": {"field": {"kind": "claim"}}, "force": "legal"},
        {"name": "bills", "when": {"topic": "billing"}, "urgent": True},
        {"name": "games", "when": {"topic": "sport"}, "priority": "low"},
    ]
    own = desk(**ON, rules=rules)
    thread = (
        ticket("a", "billing", 1),
        ticket("b", "sport", 1, kind="claim"),
        ticket("c", "sport", 1),
    )
    result = own.process(own.envelopes(*thread))
    _, ruled, after = result.decisions
    assert (*told([ruled]), ruled.decided_by, ruled.rule) == (("legal", None), "rule", "law")
    assert (*told([after]), after.urgent) == (("billing", "a"), True)
    assert sorted(result.rule_hits) == ["bills", "bills", "law"]


def test_a_correction_moves_the_thread_until_it_is_withdrawn(desk):
    own = desk(**ON)
    own.decide(mail("a", "billing"), mail("b", "billing", "a"))
    own.memory.use_corrections([Correction(Message("b"), ("Weather",))])
    [made] = own.decide(mail("c", "sport", "a"))
    assert (*told([made]), made.decided_by) == (("weather", "b"), "correction")
    own.memory.use_corrections([Correction(Message("b"), ("wether",))])
    assert told(own.decide(mail("d", "sport", "a"))) == [("sport", None)]
    own.memory.use_corrections([])
    assert told(own.decide(mail("e", "sport", "a"))) == [("billing", "a")]


def test_tenants_share_no_thread_and_no_correction(desk):
    own = desk(
        **ON, input={"topics": ["north", "south"]}, output={"topic": "t.{input_topic}.{topic}"}
    )
    own.decide(ticket("1", "billing", 7), topic="north")
    assert told(own.decide(ticket("1", "sport", 7), topic="south")) == [("sport", None)]
    title = story("billing")["title"]
    own.memory.use_corrections([Correction(Message("1", title), ("weather",))])
    assert told(own.decide(ticket("2", "sport", 7), topic="north")) == [("weather", "1")]
    assert told(own.decide(ticket("2", "billing", 7), topic="south")) == [("sport", "1")]


def test_a_replayed_batch_gets_the_same_decisions_from_another_daemon(desk):
    first = desk(**ON)
    batch = first.envelopes(ticket("a", "billing", 7), ticket("b", "sport", 7), '{"broken": "')
    made = first.process(batch).decisions
    second = desk(**ON).learn_from(first)
    assert second.process(batch).decisions == made and not second.memory.unsaved


def test_a_topic_that_is_gone_is_not_followed(desk):
    first = desk(**ON, rules=[{"name": "law", "when": {"topic": "billing"}, "force": "legal"}])
    first.decide(mail("a", "billing"))
    assert told(desk(**ON).learn_from(first).decide(mail("b", "sport", "a"))) == [("sport", None)]


@pytest.mark.parametrize("topics", list(product([None, "billing", "sport"], repeat=3)))
@pytest.mark.parametrize("kind", ["mail", "ticket"])
def test_a_replayed_batch_gets_the_decisions_that_it_got_at_first(desk, topics, kind):
    thread = [
        mail(name, topic, *"abc"[:at])
        if kind == "mail"
        else {**(story(topic) if topic else {"body": "Nothing much"}), "id": name, "thread_id": 7}
        for at, (name, topic) in enumerate(zip("abc", topics, strict=True))
    ]
    first = desk(**ON)
    made = told(first.decide(*thread))
    assert (made[0] == (None,)) == (topics[0] is None)
    assert told(desk(**ON).learn_from(first).decide(*thread)) == made
    assert told(first.decide(*thread)) == made
