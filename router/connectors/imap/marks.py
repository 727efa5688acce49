"""The flag and the keywords by which a mail program shows a decision."""

import re

from imapclient import imap_utf7

from router.connectors.imap.filing import FLAGGED
from router.connectors.imap.settings import ImapOutput
from router.decision import Decision
from router.pipeline.route.names import with_hash

_LONGEST = 50  # Dovecot's default limit
# Narrower than IMAP's atoms: a topic must never pass for \Deleted or $Forwarded.
_UNSAFE = re.compile(r"[^A-Za-z0-9&,+._/-]+")


def marks_for(decision: Decision | None, output: ImapOutput) -> list[str]:
    if decision is None:
        return []
    marks = [FLAGGED] if decision.urgent else []
    if "topic" in output.keywords_in_force:
        marks += [keyword(it.topic) for it in decision.topics]
    if "band" in output.keywords_in_force and (decision.topics or decision.urgent):
        marks.append(f"priority-{decision.band}")
    return marks


def keyword(topic: str) -> str:
    """Keywords are ASCII with no spaces, so other letters are spelled as in a folder's name."""
    plain = str(imap_utf7.encode(topic.replace(" ", "_")).decode())
    if len(plain) <= _LONGEST and not _UNSAFE.search(plain) and plain.upper() != "NIL":
        return plain
    return with_hash(_UNSAFE.sub("-", plain).strip("-"), topic, _LONGEST)
