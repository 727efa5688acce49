"""Rules that overrule the model."""

from collections.abc import Sequence

from router.config.mistakes import Mistake
from router.config.section import Section


class Rule(Section):
    pass


def forced_topics(rules: Sequence[Rule]) -> list[str]:
    return []


def rule_mistakes(rules: Sequence[Rule], topics: Sequence[str]) -> list[Mistake]:
    return []
