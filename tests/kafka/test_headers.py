from router.decision import Decision
from router.kafka.headers import record_fields
from router.stream.protocols import Envelope, Outgoing


def rules_named(rule, incoming):
    decision = Decision("id", "unrouted", [], 0, "low", "rule", rule, None, 0, "model")
    envelope = Envelope(b"", "inbox/0/0", 0, headers=incoming)
    fields = record_fields(Outgoing("out", envelope, b"", decision, None))
    return [
        value
        for name, value in zip(fields[2::2], fields[3::2], strict=True)
        if name == "router.rule"
    ]


def test_the_rule_that_applied_is_named_and_an_incoming_name_is_dropped():
    assert rules_named("boss", []) == rules_named("boss", [("router.rule", b"old")]) == [b"boss"]
    assert rules_named(None, [("router.rule", b"old")]) == []
