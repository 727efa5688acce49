"""Would more examples help? The last doubling is the best guide to the next."""

from typing import Literal

import msgspec
import numpy as np

from router.kernels.arrays import Doubles, Flags

WORTHWHILE = 0.01  # of micro-F1
_RESAMPLES = 500
_FEWEST_MESSAGES = 30  # with fewer, resampling understates the doubt

Answer = Literal["yes", "little", "unclear"]


class Outlook(msgspec.Struct, frozen=True):
    answer: Answer
    gain: float  # in micro-F1, from half the examples to all
    low: float  # the gain's 90% interval
    high: float


def outlook(with_half: Flags, with_all: Flags, truth: Flags) -> Outlook:
    """The interval comes from resampling the held-out messages."""
    size = len(truth)
    draws = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), _RESAMPLES)
    times = np.vstack([np.ones(size), draws])

    def micro_f1(given: Flags) -> Doubles:
        hits, both = (given & truth).sum(1), given.sum(1) + truth.sum(1)
        return np.asarray(2 * (times @ hits) / np.maximum(times @ both, 1))

    gains = micro_f1(with_all) - micro_f1(with_half)
    gain, (low, high) = float(gains[0]), np.quantile(gains[1:], [0.05, 0.95]).tolist()
    answer: Answer = "unclear"
    if size >= _FEWEST_MESSAGES:
        if low > 0 and gain >= WORTHWHILE:
            answer = "yes"
        elif gain < WORTHWHILE and high < 2 * WORTHWHILE:
            answer = "little"
    return Outlook(answer, gain, low, high)
