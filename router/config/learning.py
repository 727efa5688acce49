"""Where corrections come from and go to."""

from router.config.section import Section


class Learning(Section):
    pass
