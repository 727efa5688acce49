import pytest

from router.connectors.configuration import Settings
from router.corrections.correction import Correction
from router.message import Message
from router.training.datasets.example import Example
from router.training.learn.retrainer import lessons
from router.training.learn.topics import admitted

TEXT = {"title": "March", "body": "the invoice for March is overdue"}
FILED = Message("1", sender="desk@example.org", **TEXT)


@pytest.mark.parametrize(
    ("corrected", "overrules"),
    [
        (FILED, True),
        (Message("copy", sender=FILED.sender, **TEXT), True),
        (Message("typed", **TEXT), True),
        (Message("1", "", "the invoice for March is paid"), True),
        (Message("1", "Derby", "another file that counts from 1"), False),
        (Message("2", sender="other@example.org", **TEXT), False),
    ],
)
def test_a_correction_overrules_the_same_message_and_no_other(corrected, overrules):
    taught = lessons([Correction(corrected, ("new",))], [Example(FILED, ("old",))])
    assert list(taught.overruled) == [0] * overrules
    assert any(it.message.sender == FILED.sender for it in taught.examples) == overrules


def admit(*topics):
    corrections = [Correction(Message(f"m{n}"), (topic,)) for n, topic in enumerate(topics)]
    kept, set_aside = admitted(corrections, ["billing", "gas.north"], Settings())
    return [it.topics[0] for it in kept], set_aside


def test_letter_case_does_not_make_a_new_topic():
    assert admit("Billing", "Legal", "legal") == (["billing", "Legal", "Legal"], [])


def test_a_new_topic_that_daemons_would_refuse_is_set_aside():
    kept, (reason,) = admit("gas_north", "legal")
    assert kept == ["legal"]
    assert "m0 is set aside" in reason
    assert "one name to Kafka" in reason
