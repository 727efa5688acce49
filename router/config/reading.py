"""Where a JSON message keeps its text."""

from router.config.section import Section


class Reading(Section):
    pass
