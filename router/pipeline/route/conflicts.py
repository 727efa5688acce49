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
    uses = list(dict.fromkeys(use for own in table.tenants for use in _uses(own, settings)))
    yield from _unusable_keys(table, settings)
    illegal = {it.key: it.name for it in reversed(uses) if not table.naming.is_legal(it.name)}
    for key, name in illegal.items():
        yield Mistake(key, f"{name} is not a legal name: {table.naming.rules}")
    yield from _collisions(table, uses)
    looping = {it.key: it.name for it in reversed(uses) if table.addressing.is_input(it.name)}
    for key, name in looping.items():
        yield Mistake(key, f"{name} is also an input, so messages would go round for ever")


def _unusable_keys(table: RoutingTable, settings: Settings) -> Iterator[Mistake]:
    for key, templates in settings.output.routes.items():
        if table.addressing.moves and len(templates) > 1:
            yield Mistake(("output", "routes", key), "needs one name: a message is moved only once")
    for where, template in table.tenant_templates().items():
        if not settings.input.is_kafka:
            yield Mistake(where, "holds {input_topic}, which needs Kafka as the input")
        elif not settings.input.topics and template.startswith("{input_topic}"):
            complaint = "starts with {input_topic}, so input.pattern could match it too"
            yield Mistake(where, f"{complaint}, and messages would go round for ever; add a prefix")
    if settings.repeats.destination and settings.repeats.action != "divert":
        yield Mistake(("repeats", "destination"), "is used only with `action: divert`")


def _uses(table: RoutingTable, settings: Settings) -> Iterator[_Use]:
    output = settings.output
    if table.unrouted:
        yield _Use(table.unrouted, ("output", "unrouted"), "unrouted messages", False)
    if table.dead_letter != table.unrouted:
        yield _Use(table.dead_letter, ("output", "dead_letter"), "dead letters", False)
    if table.repeats:
        is_written = settings.repeats.destination is not None
        yield _Use(table.repeats, ("repeats", "destination"), "repeats", is_written)
    for topic, by_band in table.all_names.items():
        route = settings.route_key(topic)
        key = ("output", table.addressing.key) if route is None else ("output", "routes", route)
        templates = output.routes[route] if route is not None else (table.template,)
        for names in by_band.values():
            for name, template in zip(names, templates, strict=True):
                deliberate = route == topic or "{topic}" not in template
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
