"""Destinations that are illegal, that collide by accident, or that feed the input."""

from collections.abc import Iterator
from typing import NamedTuple

from router.config.mistakes import Key, Mistake
from router.config.settings import Settings
from router.pipeline.route.table import RoutingTable


class _Use(NamedTuple):
    name: str
    key: Key  # where the configuration gives the name
    holder: str
    deliberate: bool  # the user wrote the name out, so may mean to share it


def conflicts(table: RoutingTable, settings: Settings) -> Iterator[Mistake]:
    """For a thousand topics that share a fault, one mistake is enough."""
    uses = list(_uses(table, settings))
    illegal = {it.key: it.name for it in reversed(uses) if not table.naming.is_legal(it.name)}
    for key, name in illegal.items():
        yield Mistake(key, f"{name} is not a legal name: {table.naming.rules}")
    yield from _collisions(table, uses)
    looping = {it.key: it.name for it in reversed(uses) if table.addressing.is_input(it.name)}
    for key, name in looping.items():
        yield Mistake(key, f"{name} is also an input, so messages would go round for ever")


def _uses(table: RoutingTable, settings: Settings) -> Iterator[_Use]:
    output = settings.output
    if table.unrouted:
        yield _Use(table.unrouted, ("output", "unrouted"), "unrouted messages", False)
    if table.dead_letter != table.unrouted:
        yield _Use(table.dead_letter, ("output", "dead_letter"), "dead letters", False)
    for topic, by_band in table.names.items():
        routed = topic in output.routes
        key = ("output", "routes", topic) if routed else ("output", table.addressing.key)
        deliberate = routed or "{topic}" not in table.template
        for name in dict.fromkeys(by_band.values()):
            yield _Use(name, key, f'the topic "{topic}"', deliberate)


def _collisions(table: RoutingTable, uses: list[_Use]) -> Iterator[Mistake]:
    first_uses: dict[str, _Use] = {}
    reported = set()
    for use in sorted(uses, key=lambda use: use.deliberate):
        first = first_uses.setdefault(table.naming.identity(use.name), use)
        shared = use.name == first.name
        if first is use or (shared and use.deliberate):
            continue
        if (first.holder, use.holder) in reported:  # for another band
            continue
        reported.add((first.holder, use.holder))
        if shared:
            clash = f"would share {use.name}"
        else:
            judge = table.naming.judge
            clash = f"would get {first.name} and {use.name}, which are one name to {judge}"
        advice = "; rename one in output.routes" if use.holder.startswith("the topic") else ""
        yield Mistake(use.key, f"{first.holder} and {use.holder} {clash}{advice}")
