import json
import random

import pytest

from router.connectors.configuration import load
from router.pipeline.decider import Decider
from tests.support.toy import WORDS, story

RULES = """
rules:
  - {name: a, when: {sender: "ann1*@*"}, priority: high}
  - {name: b, when: {sender: Bo Berg, domain: firm2.example}, force: vip}
  - {name: c, when: {subject: outage}, unless: {recipient: "ops@*"}, urgent: true}
  - {name: d, when: {words: "caf\u00e9"}, forbid: billing}
"""


def tickets(count):
    chance = random.Random(0)
    for number in range(count):
        own = story(chance.choice(list(WORDS)), number)
        sender = {
            "name": chance.choice(["Ann Lee", "Bo Berg"]),
            "email": f"ann{number}@firm{number % 3}.example",
        }
        yield json.dumps(
            {
                "id": number + 1,
                "subject": own["title"] + chance.choice(["", "", " outage"]),
                "description": own["body"] + chance.choice(["", "", " cafe\u0301", " <b>now</b>"]),
                "from": sender,
                "to": [
                    chance.choice(["ops@desk.example", "help@desk.example"]),
                    "log@desk.example",
                ],
            }
        ).encode()


@pytest.mark.parametrize("extra", [[], [b'{"cut": "sho', b"Subject: outage\n\nNothing loads"]])
def test_templates_change_no_decision(toy_model, tmp_path, extra):
    (tmp_path / "router.yaml").write_text(RULES)
    decider = Decider.load(toy_model, load(tmp_path / "router.yaml"))
    raws = [*tickets(700), *extra]
    decisions, batch, _ = decider.decide(raws)
    assert len(batch.read) < len(raws) / 2

    messages = decider.reader.read_many(raws[:700])
    expected = decider.rules.apply(raws[:700], messages, decider.classify(messages)[0])
    assert decisions[:700] == expected
    assert {it.rule for it in expected} == {None, *"abcd"}
    assert [it.status for it in decisions[700:]] == ["unreadable", "unrouted"][: len(extra)]
