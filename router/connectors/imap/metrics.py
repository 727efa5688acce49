"""What only the IMAP source and sink can count."""

from typing import Literal, get_args

from prometheus_client import Counter

Outcome = Literal[
    "moved",
    "appended",
    "labelled",
    "spared",
    "unrouted",
    "moved_back",
    "gone",
    "refused",
    "dry_run",
]

RENUMBERINGS = Counter(
    "router_imap_renumberings", "Times that the input folder's UIDVALIDITY changed", ["group"]
)
REPEATS = Counter("router_imap_repeats", "Mail passed over as routed before", ["group"])
FAILED_FETCHES = Counter(
    "router_imap_failed_fetches", "Times that a mail was listed but not handed over", ["group"]
)
FILED = Counter("router_imap_filed", "What the sink did with each message", ["group", "outcome"])
CORRECTIONS = Counter("router_imap_corrections", "Moves stored as corrections", ["group"])


def declare_source(group: str) -> None:
    """A series that starts at zero lets an alert see its first increase."""
    for metric in RENUMBERINGS, REPEATS, FAILED_FETCHES:
        metric.labels(group)


def declare_sink(group: str) -> None:
    CORRECTIONS.labels(group)
    for outcome in get_args(Outcome):
        FILED.labels(group, outcome)
