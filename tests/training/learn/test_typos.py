import pytest

from router.connectors.configuration import Settings
from router.corrections.correction import Correction
from router.message import Message
from router.training.learn.topics import admitted, probably_meant

TOPICS = "Security", "Sales", "HR", "tier 1", "C++", "Café", "体育", "Work/Travel", "hardware"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("Secuirty", "Security"),
        ("securty", "Security"),
        ("Sale", "Sales"),
        ("Slaes", "Sales"),
        ("H.R.", "HR"),
        ("Tier-1", "tier 1"),
        ("cafe", "Café"),
        ("work travel", "Work/Travel"),
        *((new, None) for new in ("PR", "tier 2", "C#", "教育", "Work/Taxes", "software")),
    ],
)
def test_a_slip_is_told_from_a_new_topic(typed, meant):
    assert probably_meant(typed, TOPICS) == meant


@pytest.mark.parametrize(
    ("policy", "taught"),
    [
        ("any", ["Secuirty", "Legal", "Sales", "Review"]),
        ("distinct", ["Legal", "Sales", "Review"]),
        ("none", ["Sales", "Review"]),
    ],
)
def test_the_operator_says_which_new_topics_corrections_may_bring(policy, taught):
    rule = {"name": "r", "when": {"band": "low"}, "force": "Review"}
    settings = Settings.model_validate({"learn": {"new_topics": policy}, "rules": [rule]})
    names = "Secuirty", "Legal", "sales", "Review"
    kept, set_aside = admitted([Correction(Message(it), (it,)) for it in names], TOPICS, settings)
    assert [it.topics[0] for it in kept] == taught
    assert len(set_aside) == len(names) - len(taught)
    assert all("a slip for Security" in it for it in set_aside[:1])
