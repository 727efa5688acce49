from dataclasses import replace

import pytest

from router.training.corrections.bursts import set_bursts_apart
from tests.support.corrections import correction
from tests.support.toy import story


def moves(count, minutes_apart, topics, origin="imap"):
    times = (divmod(number * minutes_apart, 60) for number in range(count))
    return [
        replace(correction(story("sport"), *topics), origin=origin, at=f"2026-03-01T{h:02}:{m:02}Z")
        for h, m in times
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
    kept, held = set_bursts_apart(corrections)
    assert (len(kept), len(held)) == (len(corrections) - waiting, waiting)
