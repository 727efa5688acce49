"""Where to listen for mail."""

from router.config.section import Section


class Lmtp(Section):
    pass
