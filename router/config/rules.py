"""Rules that overrule the model."""

from router.config.section import Section


class Rule(Section):
    pass
