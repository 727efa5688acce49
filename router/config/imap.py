"""Which mailbox to read from or file into."""

from router.config.section import Section


class ImapInput(Section):
    pass


class ImapOutput(Section):
    pass
