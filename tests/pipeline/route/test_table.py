import json

import pytest
from msgspec.structs import replace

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


def table_for(topics, **keys):
    return Connectors(Settings.model_validate(keys)).routing_table(topics)


def sent(table, made, source="s", item=b"item", message=None):
    return table.route([Envelope(item, source, 0)], [item], [made], [message or Message("a")])


def test_the_most_specific_pattern_routes_a_topic():
    routes = {"*": "rest", "comp.*": "it", "comp.sys.*": "hw.{topic}", "comp.sys.mac": "apple"}
    topics = "comp.graphics", "comp.sys.ibm", "comp.sys.mac", "computer"
    table = table_for(topics, output={"routes": routes})
    assert [table.names[it]["low"] for it in topics] == ["it", "hw.comp.sys.ibm", "apple", "rest"]


def test_a_parent_goes_with_the_pattern_for_its_children():
    table = table_for(["comp"], output={"routes": {"comp.*": "it"}}, hierarchy={"to_parent": True})
    assert table.names["comp"]["low"] == "it"


def test_sections_of_topics_apply_from_the_widest_pattern_to_the_name():
    topics = {"a.b": {"priority": {"low": 0.1}}, "a.*": {"priority": {"high": 0.5, "low": 0.4}}}
    settings = Settings.model_validate({"topics": topics})
    edges = [(it.low, it.high) for it in map(settings.bands, ("a.b", "a.c", "b"))]
    assert edges == [(0.1, 0.5), (0.4, 0.5), (0.2, 0.8)]


def test_a_topic_may_have_several_destinations_and_a_shared_one_gets_one_record():
    routes = {"grain": ["farm", "audit"], "wheat": ["audit", "mill"]}
    outgoing = route(MANY, decision("b", wheat=0.5), routes=routes, max_topics=2)
    assert [(out.destination, out.assignment.topic) for out in outgoing] == [
        *[("farm", "grain"), ("audit", "grain"), ("mill", "wheat")],
        *[("audit", "wheat"), ("mill", "wheat")],
    ]


def test_the_input_topic_keeps_tenants_apart():
    output = {"topic": "out.{input_topic}.{topic}", "unrouted": "rest.{input_topic}"}
    table = table_for(["grain"], input={"topics": ["acme", "zed"]}, output=output)
    assert table.destinations == [
        *("out.acme.grain", "out.zed.grain", "rest.acme", "rest.zed", "router.dead-letter")
    ]
    envelopes = [Envelope(b"", source, 0) for source in ("acme/0/1", "zed/0/1", "acme/1/7")]
    made = [decision("a", grain=0.5), decision("b", grain=0.5), decision("c")]
    outgoing = table.route(envelopes, [b""] * 3, made, [None] * 3)
    assert [it.destination for it in outgoing] == ["out.acme.grain", "out.zed.grain", "rest.acme"]


def test_a_tenants_outputs_are_told_from_inputs():
    output = {"topic": "routed.{input_topic}.{topic}", "unrouted": "{group}.{input_topic}"}
    table = table_for([], input={"pattern": ".*tickets"}, output=output)
    names = ["a-tickets", "routed.a-tickets.billing", "router.a-tickets", "routed.old.tickets"]
    assert list(filter(table.tenant_outputs(names).fullmatch, names)) == names[1:3]
    assert not table_for([]).tenant_outputs(names).fullmatch("a-tickets")


def test_tenants_found_by_a_pattern_get_their_destinations_on_demand():
    table = table_for(["grain"], input={"pattern": "in"}, output={"topic": "x.{input_topic}"})
    assert table.destinations == ["router.dead-letter", "router.unrouted"]
    assert sent(table, decision("a", grain=0.5), "in.new/0/0")[0].destination == "x.in.new"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "routed.grain"),
        ({"repeat_of": "z"}, "router.repeats"),
        ({"repeat_of": "z", "topics": []}, "router.repeats"),
        ({"repeat_of": "z", "urgent": True}, "routed.grain"),
    ],
)
def test_a_repeat_is_diverted_unless_it_is_urgent(changes, expected):
    table = table_for(["grain"], repeats={"action": "divert"})
    [out] = sent(table, replace(decision("a", grain=0.5), **changes))
    assert (out.destination, out.value) == (expected, b"item")


def test_an_urgent_message_goes_first_even_when_unrouted():
    urgent = replace(decision("u", "high"), urgent=True, priority=1.0)
    first, _ = by_priority(route(decision("a", "high", grain=1.0), urgent))
    assert (first.decision.id, first.band) == ("u", "high")


@pytest.mark.parametrize(
    ("item", "kept"),
    [
        (
            b'{"n": 1.10, "big": 123456789012345678901234}',
            b'{"n":1.10,"big":123456789012345678901234,',
        ),
        (b'\xef\xbb\xbf{"router": "old", "a": [1, 2]}\n', b'"a":[1, 2]'),
        (b'{"router": "RT-AC68U"}', b'"router_original":"RT-AC68U"'),
        (b'{"router": {"decided_by": "svm"}, "a": 1}', b'"router_original":{"decided_by": "svm"}'),
        (
            b'{"router": 2, "router_original": 1}',
            b'2,"router_original_original":1',
        ),
        (b"{}", b'{"router":'),
        (b"Subject: hi\n\ntext", b'"body":"text","original":"Subject: hi\\n\\ntext"'),
        (b'{"a": "caf\xe9"}', b'"original_base64":"eyJhIjogImNhZukifQ=="'),
        (b"[1]", b'"original":"[1]"'),
    ],
)
def test_an_enriched_record_loses_nothing(item, kept):
    table = table_for(["grain"], output={"value": "enriched"})
    [out] = sent(table, decision("a", grain=0.5), item=item, message=Message("a", "hi", "text"))
    assert kept in out.value and out.value.count(b'"router"') == 1
    assert json.loads(out.value.decode())["router"]["topics"][0]["topic"] == "grain"
