from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from router.config.settings import Settings
from router.pipeline.decider import Decider
from tests.support.models import model_from, topics_of

TOPICS = "comp.graphics", "comp.sys.ibm", "comp.sys.mac", "sport"
SCORES = {  # each word's weight in the SVM, by topic
    "mac": (0, 0, 9, 0),
    "disk": (0, 1, 1, 0),
    "screen": (1, 1, 1, 0),
    "game": (1, 0, 0, 1),
}


def decide(text, **keys):
    model = model_from(SCORES, np.zeros((4, 4)), [*SCORES.values()], exclusive=True, bias=-1)
    model = replace(model, manifest=structs.replace(model.manifest, topics=TOPICS))
    keys = {"hierarchy": {"to_parent": True}, "fallback": {"min_probability": 0.9}, **keys}
    return Decider(model, Settings.model_validate(keys)).decide([text]).decisions[0]


@pytest.mark.parametrize(
    ("text", "topics"),
    [
        ("mac", ["comp.sys.mac"]),
        ("disk", ["comp.sys"]),
        ("screen", ["comp"]),
        ("game", []),
        ("x", []),
    ],
)
def test_the_unsure_go_to_the_narrowest_parent_that_is_sure(text, topics):
    assert topics_of(decide(text)) == topics


def test_the_decision_says_so_and_only_when_asked():
    made = decide("disk")
    assert (made.status, made.decided_by) == ("routed", "parent")
    assert made.topics[0].probability > 0.9
    assert decide("disk", hierarchy={}).status == "unrouted"


def test_patterns_cover_the_parent_in_rules_and_thresholds():
    rule = {"name": "it", "when": {"topic": "comp.*"}, "urgent": True}
    assert decide("screen", rules=[rule]).urgent
    assert decide("screen", topics={"comp.*": {"priority": {"high": 0, "low": 0}}}).band == "high"
    lenient = {"comp.sys.*": {"fallback": {"min_probability": 0}}}
    assert topics_of(decide("disk", topics=lenient)) == ["comp.sys.ibm"]
