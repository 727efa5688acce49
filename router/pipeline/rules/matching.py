"""Which rules' conditions a message meets. A set of rules is an integer, with a bit for each."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from router.config.rules import Conditions
from router.message import Message
from router.model.contents import Characters
from router.pipeline.read.mail.headers import header_values
from router.pipeline.rules.globs import Globs
from router.pipeline.rules.phrases import Phrases


class Arrival(NamedTuple):
    raw: bytes | str
    message: Message


_Find = Callable[[Sequence[Arrival]], list[int]]

# What each kind of pattern is held against. A name never passes for an address.
_TEXTS: dict[str, Callable[[Arrival], Sequence[str]]] = {
    "sender": lambda it: (
        it.message.sender,
        "" if "@" in it.message.sender_name else it.message.sender_name,
    ),
    "domain": lambda it: (it.message.sender.rpartition("@")[2].rstrip("."),),
    "recipient": lambda it: it.message.recipients.split(),
    "list_id": lambda it: (it.message.list_id,),
    "feed": lambda it: (it.message.feed,),
}
_PASSAGES: dict[str, Callable[[Message], Message]] = {
    "subject": lambda message: Message("", message.title),
    "words": lambda message: Message("", message.title, message.body),
}
_HEADER = "header:"


class Matcher:
    """Every condition but `topic`, whose answer changes as the rules act."""

    def __init__(self, conditions: Sequence[Conditions | None], characters: Characters) -> None:
        asked: dict[str, dict[str, int]] = {}
        for index, each in enumerate(conditions):
            for kind, values in _questions(each) if each else ():
                bits = asked.setdefault(kind, {})
                for value in values:
                    bits[value] = bits.get(value, 0) | 1 << index
        # The cheap come first, so that a costly one is put only to messages that still need it.
        kinds = sorted(asked, key=lambda kind: (kind not in _TEXTS, kind == "words"))
        self._tests = [
            (_union(asked[kind]), _finder(kind, asked[kind], characters)) for kind in kinds
        ]

    def narrow(self, arrivals: Sequence[Arrival], rules: Sequence[int]) -> list[int]:
        """For each message, those of its `rules` whose conditions it meets."""
        left = list(rules)
        for askers, find in self._tests:
            open_ones = [index for index, bits in enumerate(left) if bits & askers]
            others = ~askers
            for index, met in zip(open_ones, find([arrivals[i] for i in open_ones]), strict=True):
                left[index] &= met | others
        return left


def members(bits: int) -> Iterator[int]:
    """In rising order."""
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


def _questions(conditions: Conditions) -> Iterator[tuple[str, Sequence[str]]]:
    for kind in (*_TEXTS, *_PASSAGES):
        if values := getattr(conditions, kind):
            yield kind, list(_with_subdomains(values)) if kind == "domain" else values
    for name, values in (conditions.header or {}).items():
        yield _HEADER + name, values or ()


def _with_subdomains(domains: Sequence[str]) -> Iterator[str]:
    for domain in domains:
        spellings = {domain}
        with suppress(UnicodeError):  # mail spells bücher.example as xn--bcher-kva.example
            spellings.add(domain.encode("idna").decode())
        for spelling in spellings:
            yield from (spelling, f"*.{spelling}")


def _finder(kind: str, values: dict[str, int], characters: Characters) -> _Find:
    if passage := _PASSAGES.get(kind):
        phrases = Phrases(values, characters)
        return lambda arrivals: phrases.find([passage(it.message) for it in arrivals])
    globs = Globs()
    for pattern, bits in values.items():
        globs.add(pattern, bits)
    texts = _TEXTS.get(kind) or partial(_header_texts, kind.removeprefix(_HEADER))

    def find(arrival: Arrival) -> int:
        found = 0
        for text in texts(arrival):
            if text:
                found |= globs.find(text)
        return found

    return lambda arrivals: list(map(find, arrivals))


def _header_texts(name: str, arrival: Arrival) -> list[str]:
    """A header with no value is still there, for `*` to find."""
    return [value or " " for value in header_values(arrival.raw, name)]


def _union(values: dict[str, int]) -> int:
    union = 0
    for bits in values.values():
        union |= bits
    return union
