"""How often the routing was right, estimated from the messages that were drawn at random."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from router.storage.kept.records import Kept

LATEST_CHECKS = 500
_Z = 1.96  # for a range that holds the truth 95 times in 100


class Estimate(NamedTuple):
    right: int
    checked: int

    @property
    def share(self) -> float:
        return self.right / self.checked

    @property
    def range(self) -> tuple[float, float]:
        """Wilson's interval, which stays sound for a few checks and near 100%."""
        size, share = self.checked, self.share
        middle = share + _Z**2 / (2 * size)
        spread = _Z * math.sqrt(share * (1 - share) / size + _Z**2 / (4 * size**2))
        scale = 1 + _Z**2 / size
        return max((middle - spread) / scale, 0.0), min((middle + spread) / scale, 1.0)


def overall(sample: Sequence[Kept]) -> Estimate:
    """A message is right when it had exactly its topics, or rightly none."""
    return Estimate(sum(it.was_right for it in sample), len(sample))


def by_topic(sample: Sequence[Kept]) -> dict[str, Estimate]:
    """Of the messages that were routed to each topic, those that belong there."""
    verdicts = defaultdict(list)
    for kept in sample:
        for topic in kept.routing.topics:
            verdicts[topic].append(topic in kept.topics)
    return {topic: Estimate(sum(own), len(own)) for topic, own in verdicts.items()}
