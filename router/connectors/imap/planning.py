"""From what the pipeline publishes to what is to be done with each mail. It asks no server."""

import re
import time
from collections.abc import Collection, Sequence

from imapclient import imap_utf7

from router.connectors.imap.folders import Targets
from router.connectors.imap.journal import FLAGGED, Filing, grouped
from router.connectors.imap.mailbox import Location, header_id
from router.connectors.imap.settings import ImapOutput
from router.connectors.tailing import Entry, caption
from router.decision import Decision
from router.pipeline.envelope import Outgoing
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


def plan_moves(outgoing: Sequence[Outgoing], targets: Targets, output: ImapOutput) -> list[Filing]:
    """One for each mail. It moves to its first destination, and is copied to any others."""
    names = {name: targets.folder_for(name) for name in {out.destination for out in outgoing}}
    filings = []
    for url, outs in grouped(outgoing, lambda out: [out.envelope.source]).items():
        origin, first = Location.from_url(url), outs[0]
        # A mail that was split into items follows the first of them.
        own = [out for out in outs if out.decision is first.decision and out.destination]
        # A priority window reorders them, so the decision says which topic is the best.
        own.sort(key=lambda out: not (out.decision and out.assignment in out.decision.topics[:1]))
        folders = list(dict.fromkeys(names[out.destination] for out in own))
        if output.action == "label":
            folders = []
        filings.append(
            Filing(
                url,
                header_id(first.envelope.value),
                origin,
                entry_for(own[0] if own else first),
                first.envelope.timestamp_ms / 1000,
                is_urgent=bool(first.decision and first.decision.urgent),
                folder=next((name for name in folders[:1] if name != origin.folder), None),
                copies=[name for name in folders[1:] if name != origin.folder],
                marks=marks_for(first.decision, output),
            )
        )
    return filings


def append_folder(out: Outgoing, targets: Targets, output: ImapOutput) -> str:
    return targets.home if output.action == "label" else targets.folder_for(out.destination)


def entry_for(out: Outgoing) -> Entry | None:
    if (decision := out.decision) is None:
        return None
    topic, priority = "", decision.priority
    if out.assignment:
        topic, priority = out.assignment.topic, out.assignment.priority
    band = out.band if out.assignment else decision.band
    how, rule = decision.error or decision.decided_by or "", decision.rule or ""
    is_unreadable = decision.status == "unreadable"
    entry = Entry(0.0, decision.id, topic, priority, band, how, rule, is_unreadable)
    entry.sender, entry.subject = caption(out.message)
    entry.urgent, entry.model = decision.urgent, decision.model
    return entry


def reason_to_spare(filing: Filing, flags: Collection[str], output: ImapOutput) -> str:
    """Which value of `leave` holds for the mail now, if any. `flags` are in lower case."""
    is_flagged = FLAGGED.lower() in flags
    holds = {
        "urgent": FLAGGED in filing.marks or (is_flagged and filing.is_urgent),
        "flagged": is_flagged and FLAGGED not in filing.added,
        "unread": "\\seen" not in flags,
        "recent": time.time() - filing.received < 3600 * output.recent_hours,
    }
    return next((reason for reason in output.leave if holds[reason]), "")
