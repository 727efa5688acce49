"""A rule's priority, and the band that follows from it."""

from functools import cache

from router.config.rules import Rule
from router.config.settings import Settings
from router.decision import DECIMALS, Assignment, Band

_STEP = 10**-DECIMALS


class Banding:
    """Each topic's band edges."""

    def __init__(self, settings: Settings) -> None:
        self._edges = cache(settings.bands)

    def band(self, assignment: Assignment) -> Band:
        return self._edges(assignment.topic).of(assignment.priority)

    def moved(self, assignment: Assignment, rule: Rule) -> float:
        if rule.priority is None:
            step = (rule.raise_priority or 0) - (rule.lower_priority or 0)
            return round(min(1.0, max(0.0, assignment.priority + step)), DECIMALS)
        edges = self._edges(assignment.topic)
        spans = {
            "high": (edges.high, 1.0),
            "normal": (edges.low, edges.high - _STEP),
            "low": (0.0, min(edges.low, edges.high) - _STEP),
        }
        if rule.priority not in spans:
            return round(float(rule.priority), DECIMALS)
        # The scale from 0 to 1 is mapped onto the band, so its messages keep their order.
        edge, top = spans[rule.priority]
        bottom: float = round(edge + _STEP * 0.499, DECIMALS)  # up, if the edge has more decimals
        return max(bottom, round(bottom + assignment.priority * (top - bottom), DECIMALS))
