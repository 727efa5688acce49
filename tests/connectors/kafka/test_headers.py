from router.connectors.kafka.headers import RULE, record_rows
from router.decision import Decision
from router.pipeline.envelope import Envelope, Outgoing


def rules_named(rule, incoming):
    decision = Decision("id", "unrouted", [], 0, "low", "rule", rule, None, 0, "model")
    envelope = Envelope(b"", "inbox/0/0", 0, headers=incoming)
    [(_, _, others, *_)] = record_rows([Outgoing("out", envelope, b"", decision, None)], 1)
    return [value for name, value in zip(others[::2], others[1::2], strict=True) if name == RULE]


def test_the_rule_that_applied_is_named_and_an_incoming_name_is_dropped():
    assert rules_named("boss", []) == rules_named("boss", [("router.rule", b"old")]) == [b"boss"]
    assert rules_named(None, [("router.rule", b"old")]) == []
