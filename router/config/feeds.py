"""Which feeds to poll, and how."""

from router.config.section import Section


class Feeds(Section):
    pass
