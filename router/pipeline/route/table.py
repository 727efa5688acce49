"""Which destinations a decision leads to. Every name is worked out once, ahead of the messages."""

import hashlib
import re
from base64 import b64encode
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import groupby
from typing import NamedTuple, get_args

import msgspec

from router.config.endpoints import PLACEHOLDER
from router.config.mistakes import Key, Mistake
from router.config.settings import Settings
from router.decision import Band, Decision
from router.message import Message, Refusal
from router.pipeline.envelope import Envelope, Outgoing, input_topic


class Naming(NamedTuple):
    """Which names a sink allows. The defaults allow any label as it is."""

    max_bytes: int = 255
    spell: Callable[[str, int], str] = lambda label, _: label  # in at most so many bytes
    is_legal: Callable[[str], bool] = lambda _: True
    rules: str = ""  # what `is_legal` asks, for an error message
    identity: Callable[[str], str] = str  # names that share it cannot exist side by side
    judge: str = ""  # who takes such names for one, for an error message


class Addressing(NamedTuple):
    """What a configured sink asks of routing."""

    key: str  # under `output`, where a mistake in a destination's name is reported
    naming: Naming = Naming()
    template: str = "{topic}"
    moves: bool = False  # a message goes to one topic at most, and stays put if it has none
    shows_messages: bool = False  # the sink needs each message as it was read
    is_input: Callable[[str], bool] = lambda _: False  # what is sent there would come back


def with_hash(readable: str, label: str, room: int) -> str:
    """Ends a spelling that lost characters with a hash, so that C++ and C# get different names."""
    mark = hashlib.sha256(label.encode(errors="surrogatepass")).hexdigest()[:8]
    kept = readable.encode()[: max(0, room - len(mark) - 1)].decode(errors="ignore").rstrip("-")
    return f"{kept}-{mark}" if kept else mark


BANDS: tuple[Band, ...] = get_args(Band)
_UNKNOWN_INPUT = "unknown"
_TENANTS_KEPT = 4096

_Read = Message | Refusal | None
_Row = tuple[Envelope, bytes, Decision, _Read]

_KEY, _DISPLACED = "router", "_original"
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_encode = msgspec.json.Encoder().encode


def enriched(item: bytes, decision: Decision, message: _Read) -> bytes:
    """A JSON object keeps every value as it was written. Any other message is put into one."""
    members = _members(item)
    if members is None:
        return _encode({**text_fields(message), **original(item), _KEY: decision})
    # An earlier `router` key becomes `router_original`, and so on, so nothing is overwritten.
    key, value = _KEY, msgspec.Raw(_encode(decision))
    while key in members:
        members[key], value, key = value, members[key], key + _DISPLACED
    return _encode({**members, key: value})


def text_fields(message: _Read) -> dict[str, str]:
    """A message as it was read, under names that the router reads back."""
    if not isinstance(message, Message):
        return {}
    fields = {
        "id": message.id,
        "title": message.title,
        "from": message.sender,
        "from_name": message.sender_name,
        "to": message.recipients,
        "list_id": message.list_id,
        "date": message.date,
        "link": message.link,
    }
    return {name: text for name, text in fields.items() if text} | {"body": message.body}


def original(item: bytes) -> dict[str, str | msgspec.Raw]:
    """A message's own bytes, as a member of a JSON object."""
    if _members(item) is not None:
        return {"original": msgspec.Raw(item.removeprefix(BOM_UTF8))}
    try:
        return {"original": item.decode()}
    except UnicodeDecodeError:
        return {"original_base64": b64encode(item).decode()}


def _members(item: bytes) -> dict[str, msgspec.Raw] | None:
    """None unless it is a sound JSON object."""
    try:
        if not item.isascii():
            item.decode()  # the decoder does not check the text of values that it passes over
        return _decode_members(item.removeprefix(BOM_UTF8))
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None


_VALUES = {
    "original": None,
    "decision": lambda item, decision, message: _encode(decision),
    "enriched": enriched,
}


class RoutingTable:
    """Where a name holds {input_topic}, each input topic is a tenant with a table of its own."""

    def __init__(
        self, settings: Settings, topics: Iterable[str], addressing: Addressing, tenant: str = ""
    ) -> None:
        output, moves = settings.output, addressing.moves
        self._settings, self.addressing = settings, addressing
        self.naming, self.template = addressing.naming, addressing.template
        self._group = self.naming.spell(settings.kafka.group_id, self.naming.max_bytes)
        self._tenant = self.naming.spell(tenant or _UNKNOWN_INPUT, self.naming.max_bytes)
        self.all_names = {topic: self._names_by_band(topic) for topic in topics}
        self.names = {  # only each topic's first destination
            topic: {band: names[0] for band, names in by_band.items()}
            for topic, by_band in self.all_names.items()
        }
        self.unrouted = "" if moves else self.fill(output.unrouted)
        self.dead_letter = "" if moves else self.fill(output.dead_letter)
        diverted = settings.repeats.destination or ("Repeats" if moves else "{group}.repeats")
        self.repeats = self.fill(diverted) if settings.repeats.action == "divert" else ""
        self.has_tenants = not tenant and bool(self.tenant_templates())
        self._has_copies = any(len(templates) > 1 for templates in output.routes.values())
        self._max_topics = 1 if moves else output.max_topics
        # A message that is moved has one topic's folder, and a copy where a rule adds one.
        self._added = {topic for rule in settings.rules for topic in rule.add} if moves else set()
        self._make_value = _VALUES[output.value]
        self._edges = {topic: settings.bands(topic) for topic in self.names}
        build = partial(RoutingTable, settings, self.names, addressing)
        self._of_tenant = lru_cache(_TENANTS_KEPT)(build)

    @property
    def tenants(self) -> list["RoutingTable"]:
        """A table for each input topic that the settings name, or else this one alone."""
        named = self._settings.input.topics if self.has_tenants else ()
        return list(map(self._of_tenant, named)) or [self]

    @property
    def destinations(self) -> list[str]:
        """Leaves out tenants that the settings do not name: theirs are made when first needed."""
        found = set()
        for table in self.tenants:
            found |= {table.unrouted, table.dead_letter, table.repeats}
            found.update(*(names for it in table.all_names.values() for names in it.values()))
        if self.has_tenants and not self._settings.input.topics:
            found &= set(self._of_tenant("another").destinations)
        return sorted(found - {""})

    def tenant_templates(self) -> dict[Key, str]:
        """Those that hold {input_topic}, by where the configuration gives them."""
        output = self._settings.output
        written: list[tuple[Key, str]] = [
            (("output", self.addressing.key), self.template),
            (("output", "unrouted"), output.unrouted),
            (("output", "dead_letter"), output.dead_letter),
            (("repeats", "destination"), self._settings.repeats.destination or ""),
            *((("output", "routes", key), it) for key, own in output.routes.items() for it in own),
        ]
        return {key: template for key, template in written if "{input_topic}" in template}

    def tenant_outputs(self, tenants: Iterable[str]) -> re.Pattern[str]:
        """Matches every name that these tenants' messages can be given, whatever the model."""
        values = {"group": re.escape(self._group), "input_topic": "|".join(map(re.escape, tenants))}
        patterns = [
            "".join(
                f"(?:{values.get(part, '.+')})" if index % 2 else re.escape(part)
                for index, part in enumerate(PLACEHOLDER.split(template))
            )
            for template in self.tenant_templates().values()
        ]
        return re.compile("|".join(patterns))

    def for_input(self, envelope: Envelope) -> "RoutingTable":
        if not self.has_tenants:
            return self
        return self._of_tenant(input_topic(envelope) or _UNKNOWN_INPUT)

    def fill(self, template: str, topic: str = "", band: Band = "normal") -> str:
        def filled(**values: str) -> str:
            values |= {"group": self._group, "input_topic": self._tenant}
            return PLACEHOLDER.sub(lambda found: values[found[1]], template)

        room = self.naming.max_bytes - len(filled(topic="", band="normal").encode(errors="replace"))
        spelled = self.naming.spell(topic, room // max(1, template.count("{topic}")))
        return filled(topic=spelled, band=band)

    def route(
        self,
        envelopes: Sequence[Envelope],
        items: Sequence[bytes],
        decisions: Sequence[Decision],
        messages: Sequence[_Read],
    ) -> list[Outgoing]:
        """One record for each destination of each item; the four sequences run in step."""
        if not (self.addressing.shows_messages or self._make_value is enriched):
            messages = [None] * len(items)  # a batch makes its messages only if they are used
        rows = zip(envelopes, items, decisions, messages, strict=True)
        if not self.has_tenants:
            return self._route(rows)
        runs = groupby(rows, lambda row: self.for_input(row[0]))
        return [out for table, run in runs for out in table._route(run)]

    def _route(self, rows: Iterable[_Row]) -> list[Outgoing]:
        outgoing = []
        names, repeats, make_value = self.names, self.repeats, self._make_value
        most_with_one_name = 0 if self._has_copies else 1
        for envelope, item, decision, message in rows:
            topics, band = decision.topics, decision.band
            # What has no topic keeps its bytes whatever `output.value` says, to be sent again.
            value = make_value(item, decision, message) if make_value and topics else item
            if repeats and decision.repeat_of and not decision.urgent:
                best = topics[0] if topics else None
                outgoing.append(Outgoing(repeats, envelope, value, decision, best, band, message))
            elif not topics:
                name = self.dead_letter if decision.status == "unreadable" else self.unrouted
                outgoing.append(Outgoing(name, envelope, item, decision, None, band, message))
            elif len(topics) == most_with_one_name:
                name = names[topics[0].topic][band]
                outgoing.append(Outgoing(name, envelope, value, decision, topics[0], band, message))
            else:
                outgoing += self._fan_out(envelope, value, decision, message)
        return outgoing

    def _fan_out(
        self, envelope: Envelope, value: bytes, decision: Decision, message: _Read
    ) -> Iterable[Outgoing]:
        """A destination that several topics share gets the message once, under the best."""
        chosen = decision.topics[: self._max_topics]
        if decision.rule:
            rest = decision.topics[len(chosen) :]
            chosen += [it for it in rest if it.topic in self._added and it.probability == 1]
        reached: dict[str, Outgoing] = {}
        for each in chosen:
            band = self._edges[each.topic].of(each.priority) if reached else decision.band
            for name in self.all_names[each.topic][band]:
                if name not in reached:
                    reached[name] = Outgoing(name, envelope, value, decision, each, band, message)
        return reached.values()

    def _names_by_band(self, topic: str) -> dict[Band, list[str]]:
        key = self._settings.route_key(topic)
        templates = (self.template,) if key is None else self._settings.output.routes[key]
        return {band: [self.fill(it, topic, band) for it in templates] for band in BANDS}


def by_priority(outgoing: Iterable[Outgoing]) -> list[Outgoing]:
    """The urgent, then the highest priority first. Equals keep their order."""

    def rank(out: Outgoing) -> float:
        if out.decision and out.decision.urgent:
            return -2.0
        return -out.assignment.priority if out.assignment else 0.0

    return sorted(outgoing, key=rank)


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
        is_reported = (first.holder, use.holder) in reported  # for another band
        if first is use or (shared and use.deliberate) or is_reported:
            continue
        reported.add((first.holder, use.holder))
        if shared:
            clash = f"would share {use.name}"
        else:
            judge = table.naming.judge
            clash = f"would get {first.name} and {use.name}, which are one name to {judge}"
        advice = "; rename one in output.routes" if use.holder.startswith("the topic") else ""
        yield Mistake(use.key, f"{first.holder} and {use.holder} {clash}{advice}")
