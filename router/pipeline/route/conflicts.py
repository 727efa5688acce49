"""Destinations that are illegal, that collide by accident, or that feed the input."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from router.config.mistakes import Key, Mistake
from router.config.settings import Settings
from router.pipeline.route.names import TOPICS
from router.pipeline.route.table import RoutingTable


class _Claim(NamedTuple):
    name: str
    key: Key  # where the configuration gives the name
    holder: str
    deliberate: bool  # the user wrote the name out, so may mean to share it


def conflicts(table: RoutingTable, settings: Settings) -> Iterator[Mistake]:
    """For a thousand topics that share a fault, one mistake is enough."""
    claims = list(_claims(table, settings))
    illegal = {c.key: c.name for c in reversed(claims) if not table.naming.is_legal(c.name)}
    for key, name in illegal.items():
        yield Mistake(key, f"{name} is not a legal name: {table.naming.rules}")
    yield from _collisions(table, claims)
    if table.naming is TOPICS:
        looping = {c.key: c.name for c in reversed(claims) if is_consumed(c.name, settings)}
        for key, name in looping.items():
            yield Mistake(key, f"{name} is also an input, so messages would go round for ever")


def is_consumed(topic: str, settings: Settings) -> bool:
    """As aiokafka does, a pattern is matched at the start of a name."""
    pattern = settings.input.pattern
    return topic in settings.input.topics or bool(pattern and re.match(pattern, topic))


def directory_loops(settings: Settings, destinations: list[str]) -> Iterator[Mistake]:
    if (source := settings.input.directory) is None:
        return
    output = settings.output
    for key, folder in ("directory", output.directory), ("spool", output.spool):
        if folder and _holds(source, folder):
            yield Mistake(("output", key), "is inside input.directory, so it would be read again")
    if (root := output.directory) and not _holds(source, root):
        for name in destinations:
            if _holds(source, root / name) or _holds(root / name, source):
                complaint = f"its folder {name} overlaps input.directory, so it would be read again"
                yield Mistake(("output", "directory"), complaint)


def _holds(outer: Path, inner: Path) -> bool:
    try:
        return inner.resolve().is_relative_to(outer.resolve())
    except (OSError, RuntimeError, ValueError):  # a loop of links, or a name that is refused anyway
        return False


def _claims(table: RoutingTable, settings: Settings) -> Iterator[_Claim]:
    output = settings.output
    if table.unrouted:
        yield _Claim(table.unrouted, ("output", "unrouted"), "unrouted messages", False)
    if table.dead_letter != table.unrouted:
        yield _Claim(table.dead_letter, ("output", "dead_letter"), "dead letters", False)
    for topic, by_band in table.names.items():
        routed = topic in output.routes
        key = (
            ("output", "routes", topic) if routed else ("output", *(output.given or ["topic"])[:1])
        )
        deliberate = routed or "{topic}" not in table.template
        for name in dict.fromkeys(by_band.values()):
            yield _Claim(name, key, f'the topic "{topic}"', deliberate)


def _collisions(table: RoutingTable, claims: list[_Claim]) -> Iterator[Mistake]:
    first_claims: dict[str, _Claim] = {}
    reported = set()
    for claim in sorted(claims, key=lambda claim: claim.deliberate):
        first = first_claims.setdefault(table.naming.identity(claim.name), claim)
        shared = claim.name == first.name
        if first is claim or (shared and claim.deliberate):
            continue
        if (first.holder, claim.holder) in reported:  # for another band
            continue
        reported.add((first.holder, claim.holder))
        if shared:
            clash = f"would share {claim.name}"
        else:
            judge = "Kafka" if table.naming is TOPICS else "some file systems"
            clash = f"would get {first.name} and {claim.name}, which are one name to {judge}"
        advice = "; rename one in output.routes" if claim.holder.startswith("the topic") else ""
        yield Mistake(claim.key, f"{first.holder} and {claim.holder} {clash}{advice}")
