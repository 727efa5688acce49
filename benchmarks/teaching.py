"""Learning from corrections, against its targets."""

from collections.abc import Iterator

from benchmarks.figures import SHARE, Figure, at_least
from benchmarks.learning import measure


def figures() -> Iterator[Figure]:
    found = {key.removeprefix("learning."): value for key, value in measure().items()}
    beside = f"{found['replay_accuracy']:.1%}, against {found['frozen_accuracy']:.1%}"
    yield at_least("Gain over the frozen model", found["replay_gain"], 0.05, SHARE, beside)
    yield at_least("Corrections that hold", found["corrections_held"], 0.95, SHARE)
    yield at_least("Their edited copies", found["copies_held"], 0.95, SHARE)
    beside = (
        f"copies {found['contrary_copies_held']:.1%}; costs {found['contrary_cost']:.1%} elsewhere"
    )
    name = "Corrections against the training data that hold"
    yield at_least(name, found["contrary_held"], 0.95, SHARE, beside)
