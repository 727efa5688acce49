import re

import pytest

import router
from router.errors import RouterError
from tests.support.needs import ROOT

WHEN = "when: {words: x}"


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        (WHEN, "needs an action"),
        ("force: a", "needs a condition"),
        ("when: {}, force: a", "when: needs one of sender"),
        ("when: , unless: {words: x}, force: a", "when has no condition"),
        ("when: {words: x, sender: }, force: a", "sender needs a value"),
        ("when: {words: x, header: {}}, force: a", "header needs a value"),
        ("when: {header: {X-A: }}, force: a", "X-A needs a value"),
        ("when: {words: []}, force: a", "words: needs a value"),
        ("when: {sender: ''}, force: a", "sender: needs a value"),
        ("when: {senders: a@b.example}, force: a", "did you mean sender"),
        ("when: {sender: example.com}, force: a", "is no address"),
        ("when: {sender: 'a@b.example, c@d.example'}, force: a", "as a list"),
        ("when: {sender: '.*@example.com'}, force: a", "no regular expression"),
        ("when: {header: {Subject: '^(a+)+$'}}, force: a", "no regular expression"),
        ("when: {header: {X A: b}}, force: a", "is no header's name"),
        ("when: {domain: a@example.com}, force: a", "goes under sender"),
        ("when: {feed: news.example}, force: a", "whole address"),
        ("when: {words: 'in*ce'}, force: a", "only at the end"),
        ("when: {words: 'invoic.*'}, force: a", "only at the end"),
        ("when: {words: 'past *'}, force: a", "only at the end"),
        ("when: {field: {a..b: c}}, force: a", "is no path"),
        ("when: {field: {a: }}, force: a", "a needs a value"),
        ("when: {kafka_header: {}}, force: a", "kafka_header needs a value"),
        ("when: {band: hihg}, force: a", "'high'"),
        ("when: {probability_below: 60}, force: a", "less than or equal to 1"),
        (f"{WHEN}, urgent: false", "needs an action"),
        (f"{WHEN}, urgent: true, priority: low", "no other priority"),
        ("when: {words: $$$}, force: a", "has no word"),
        ("when: {topic: biling}, force: a", "when.topic: .* did you mean billing"),
        (f"{WHEN}, forbid: 'x*'", r"rules\[0\].forbid: there is no topic"),
        (f"{WHEN}, force: Billing", "spells Billing as billing"),
        (f"{WHEN}, force: billing.", "as billing"),
        (f"{WHEN}, add: ｓｐｏｒｔ", "as sport"),
        (f"{WHEN}, force: 'billing, sport'", "as a list"),
        (f"{WHEN}, force: a, forbid: sport", "neither add nor forbid"),
        (f"{WHEN}, add: sport, forbid: sport", "both adds and forbids"),
        (f"{WHEN}, priority: +0.2", "use raise_priority"),
        (f"{WHEN}, priority: 5", "from 0 to 1"),
        (f"{WHEN}, raise_priority: 20", "less than or equal to 1"),
        (f"{WHEN}, priority: low, raise_priority: 0.1", "keep one"),
    ],
)
def test_an_invalid_rule_is_refused(ruled, rule, complaint):
    with pytest.raises(RouterError, match=complaint):
        ruled(rule)


def test_two_rules_cannot_share_a_name(toy_model, tmp_path):
    (tmp_path / "c.yaml").write_text("rules:\n" + f"- {{name: a, {WHEN}, force: b}}\n" * 2)
    with pytest.raises(RouterError, match=r"rules\[1\].name: is the name of rules\[0\]"):
        router.Model.load(toy_model, config=tmp_path / "c.yaml")


def test_the_examples_fit_a_model(toy_model, tmp_path):
    assert "legal" in router.Model.load(toy_model, config=ROOT / "config/rules.yaml").topics
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/rules.md").read_text(), re.DOTALL)
    assert blocks
    for block in blocks:
        (tmp_path / "block.yaml").write_text(block)
        router.Model.load(toy_model, config=tmp_path / "block.yaml")
