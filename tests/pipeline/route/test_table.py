import json

import pytest

from router.connectors.configuration import Settings
from router.connectors.registry import Connectors
from router.message import Message
from router.pipeline.envelope import Envelope
from router.pipeline.route.table import by_priority
from tests.support.daemon import decision

TOPICS = "grain", "wheat", "Big Oil"
MANY = decision("a", "high", **{"grain": 0.9, "wheat": 0.5, "Big Oil": 0.1})


def route(*decisions, settings=None, **output):
    settings = settings or Settings.model_validate({"output": output})
    count = len(decisions)
    return (
        Connectors(settings)
        .routing_table(TOPICS)
        .route(
            [Envelope(b"feed", "s", 0)] * count,
            [b"item"] * count,
            decisions,
            [Message("a")] * count,
        )
    )


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ({}, ["routed.grain", "routed.wheat", "routed.Big-Oil"]),
        ({"max_topics": 2}, ["routed.grain", "routed.wheat"]),
        ({"topic": "{group}.{band}"}, ["router.high", "router.normal", "router.low"]),
        ({"topic": "all"}, ["all"]),
        ({"routes": {"grain": "farm", "wheat": "farm"}}, ["farm", "routed.Big-Oil"]),
        ({"routes": {"grain": "{topic}-{band}"}, "max_topics": 1}, ["grain-high"]),
        ({"directory": "out", "routes": {"wheat": "a/b"}}, ["grain", "a/b", "Big Oil"]),
    ],
)
def test_one_record_for_each_destination(output, expected):
    assert [out.destination for out in route(MANY, **output)] == expected


def test_a_shared_destination_gets_the_best_of_its_topics():
    _, shared = route(MANY, routes={"wheat": "rest", "Big Oil": "rest"})
    assert (shared.assignment.topic, shared.band, shared.value) == ("wheat", "normal", b"item")


def test_a_topic_has_its_own_band_edges():
    settings = Settings.model_validate({"topics": {"wheat": {"priority": {"high": 0.5}}}})
    assert [out.band for out in route(MANY, settings=settings)] == ["high", "high", "low"]


def test_what_has_no_topic_keeps_its_bytes_even_when_decisions_are_sent():
    routed, unrouted, dead = route(
        decision("a", grain=0.5),
        decision("b"),
        decision("c", status="unreadable"),
        value="decision",
    )
    assert json.loads(routed.value)["topics"][0]["topic"] == "grain"
    assert (unrouted.destination, unrouted.value) == ("router.unrouted", b"item")
    assert (dead.destination, dead.value) == ("router.dead-letter", b"item")


def test_a_mailbox_takes_the_best_topic_as_it_is_and_leaves_the_rest():
    plain = Settings.model_validate({"output": {"routes": {"wheat": "Farm/Wheat"}}})
    mailbox = plain.model_copy(
        update={"output": plain.output.model_copy(update={"imap": object()})}
    )
    oil, wheat = decision("a", **{"Big Oil": 0.9, "grain": 0.5}), decision("b", wheat=0.5)
    outgoing = route(
        oil, wheat, decision("c"), decision("d", status="unreadable"), settings=mailbox
    )
    assert [out.destination for out in outgoing] == ["Big Oil", "Farm/Wheat", "", ""]


def test_a_label_is_shortened_to_leave_room_for_the_template():
    assert max(map(len, Connectors(Settings()).routing_table(["x" * 249]).destinations)) == 249


def test_priority_order_is_by_each_records_own_topic_and_stable():
    outgoing = route(decision("u"), decision("b", grain=0.5), MANY)
    order = [(out.decision.id, out.destination) for out in by_priority(outgoing)]
    assert order == [
        ("a", "routed.grain"),
        ("b", "routed.grain"),
        ("a", "routed.wheat"),
        ("a", "routed.Big-Oil"),
        ("u", "router.unrouted"),
    ]
