from dataclasses import replace

import pytest

from router.corrections.standing import Standing
from router.corrections.topic_changes import TopicChange
from tests.support.corrections import correction
from tests.support.toy import story


def moves(count, minutes_apart, topics, origin="imap"):
    times = (divmod(number * minutes_apart, 60) for number in range(count))
    return [
        replace(
            correction(story("sport", f"{topics}{n}"), *topics),
            origin=origin,
            at=f"2026-03-01T{h:02}:{m:02}Z",
        )
        for n, (h, m) in enumerate(times)
    ]


@pytest.mark.parametrize(
    ("corrections", "waiting"),
    [
        (moves(20, 0, []), 0),
        (moves(21, 0, []), 21),
        (moves(21, 10, []), 21),
        (moves(21, 20, []), 0),
        (moves(50, 0, ["new"]), 0),
        (moves(51, 0, ["new"]) + moves(40, 0, ["other"]), 51),
        (moves(200, 0, [], origin="command"), 0),
    ],
)
def test_which_moves_wait(corrections, waiting):
    assert len(Standing(corrections).waiting()) == waiting


def test_an_old_name_is_followed_in_any_letter_case():
    entries = [TopicChange("rename", "billing", "Money"), correction(story("sport"), "BILLING")]
    assert Standing(entries).corrections[0].topics == ("Money",)


def test_a_name_that_is_given_again_means_the_new_topic():
    first, second = (correction(story("sport", number), "a") for number in (1, 2))
    changes = TopicChange("rename", "a", "b"), TopicChange("rename", "c", "a")
    assert [it.topics for it in Standing([first, *changes, second]).corrections] == [("b",), ("a",)]
