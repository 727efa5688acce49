"""Which rules' conditions a message meets. A set of rules is an integer, with a bit for each."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, compress, count
from operator import or_

from router.config.reading import path_steps
from router.config.rules import Conditions
from router.model.contents import Characters
from router.pipeline.classify.texts import pack_encoded
from router.pipeline.envelope import Envelope
from router.pipeline.origin import input_topic
from router.pipeline.read.batches import Batch
from router.pipeline.read.encoded import (
    BODY,
    FEED,
    LIST_ID,
    RECIPIENTS,
    SENDER,
    SENDER_NAME,
    TITLE,
    Encoded,
    encode_words,
)
from router.pipeline.read.mail.headers import header_values
from router.pipeline.read.own_fields import RawRecords
from router.pipeline.rules.globs import Globs
from router.pipeline.rules.phrases import Phrases


@dataclass
class Arrivals:
    """Messages as they came and as they were read, in step."""

    raws: Sequence[bytes | str]
    messages: Batch
    envelopes: Sequence[Envelope]  # empty outside the daemon

    @cached_property
    def records(self) -> RawRecords:
        return RawRecords(self.raws)

    def only(self, chosen: Sequence[object]) -> "Arrivals":
        return Arrivals(
            list(compress(self.raws, chosen)),
            Batch(list(compress(self.messages, chosen))),
            list(compress(self.envelopes, chosen)),
        )


_Find = Callable[[Arrivals], list[int]]


def _senders(batch: Batch, globs: Globs) -> list[int]:
    """A name never passes for an address."""
    names = ["" if "@" in name else name for name in batch.column(SENDER_NAME)]
    return list(map(or_, globs.find(batch.column(SENDER)), globs.find(names)))


# How each kind of pattern is held against messages.
_TEXTS: dict[str, Callable[[Batch, Globs], list[int]]] = {
    "sender": _senders,
    "domain": lambda batch, globs: globs.find(
        [it.rpartition("@")[2].rstrip(".") for it in batch.column(SENDER)]
    ),
    "recipient": lambda batch, globs: _in_any(map(str.split, batch.column(RECIPIENTS)), globs),
    "list_id": lambda batch, globs: globs.find(batch.column(LIST_ID)),
    "feed": lambda batch, globs: globs.find(batch.column(FEED)),
}
_PASSAGES = {"subject": (TITLE,), "words": (TITLE, BODY)}
_NAMED = "header", "field", "kafka_header"  # each is a mapping from a name to patterns
_COSTLY_LAST = "input_topic", "kafka_header", "subject", "field", "header", "words"


class Matcher:
    """Every condition but those on the decision, which changes as the rules act."""

    def __init__(self, conditions: Sequence[Conditions | None], characters: Characters) -> None:
        asked: dict[str, dict[str, int]] = {}
        for index, each in enumerate(conditions):
            for kind, values in _questions(each) if each else ():
                bits = asked.setdefault(kind, {})
                for value in values:
                    bits[value] = bits.get(value, 0) | 1 << index
        # Cheap tests come first, so that a costly one runs only on messages that still need it.
        kinds = sorted(
            asked, key=lambda kind: (*_TEXTS, *_COSTLY_LAST).index(kind.partition(":")[0])
        )
        self._tests = [
            (_union(asked[kind]), _finder(kind, asked[kind], characters)) for kind in kinds
        ]

    def narrow(self, arrivals: Arrivals, rules: Sequence[int]) -> list[int]:
        """For each message, those of its `rules` whose conditions it meets."""
        left = list(rules)
        for askers, find in self._tests:
            others, needed = ~askers, [bits & askers for bits in left]
            if needed and all(needed):
                left = [
                    bits & (met | others) for bits, met in zip(left, find(arrivals), strict=True)
                ]
            elif any(needed):
                indices = compress(range(len(left)), needed)
                for index, met in zip(indices, find(arrivals.only(needed)), strict=True):
                    left[index] &= met | others
        return left


def members(bits: int) -> Iterator[int]:
    """In rising order."""
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


def _questions(conditions: Conditions) -> Iterator[tuple[str, Sequence[str]]]:
    for kind in (*_TEXTS, *_PASSAGES, "input_topic"):
        if values := getattr(conditions, kind):
            yield kind, list(_with_subdomains(values)) if kind == "domain" else values
    for kind in _NAMED:
        for name, values in (getattr(conditions, kind) or {}).items():
            yield f"{kind}:{name}", values


def _with_subdomains(domains: Sequence[str]) -> Iterator[str]:
    for domain in domains:
        spellings = {domain}
        with suppress(UnicodeError):  # mail spells bücher.example as xn--bcher-kva.example
            spellings.add(domain.encode("idna").decode())
        for spelling in spellings:
            yield from (spelling, f"*.{spelling}")


def _finder(kind: str, values: dict[str, int], characters: Characters) -> _Find:
    if fields := _PASSAGES.get(kind):
        phrases = Phrases(values, characters)

        def find(messages: Encoded) -> list[int]:
            return phrases.find(pack_encoded(messages.only(*fields)))

        return lambda arrivals: arrivals.messages.each(find, lambda it: find(encode_words(it)))
    globs = Globs()
    for pattern, bits in values.items():
        globs.add(pattern, bits)
    if in_messages := _TEXTS.get(kind):
        return lambda arrivals: in_messages(arrivals.messages, globs)
    kind, _, name = kind.partition(":")
    return lambda arrivals: _in_any(_texts_beside(arrivals, kind, name), globs)


def _in_any(texts: Iterable[Sequence[str]], globs: Globs) -> list[int]:
    """For each message, the bits that any of its texts has."""
    texts = list(texts)
    found = globs.find(list(chain.from_iterable(texts)))
    ends, bits = list(accumulate(map(len, texts))), [0] * len(texts)
    for at in compress(count(), found):
        bits[bisect_right(ends, at)] |= found[at]
    return bits


def _texts_beside(arrivals: Arrivals, kind: str, name: str) -> Iterable[Sequence[str]]:
    """For each message, texts that are no part of it as it was read."""
    if kind == "field":
        return arrivals.records.values_at(path_steps(name))
    if kind == "header":  # one with no value is still there, for `*` to find
        return ([it or " " for it in header_values(raw, name)] for raw in arrivals.raws)
    if not arrivals.envelopes:
        return [()] * len(arrivals.raws)
    if kind == "input_topic":
        return zip(map(input_topic, arrivals.envelopes), strict=True)
    return (_kafka_header(it, name.lower()) if it.headers else () for it in arrivals.envelopes)


def _kafka_header(envelope: Envelope, name: str) -> list[str]:
    return [
        (value or b"").decode(errors="replace").strip() or " "
        for own, value in envelope.headers
        if own.lower() == name
    ]


def _union(values: dict[str, int]) -> int:
    union = 0
    for bits in values.values():
        union |= bits
    return union
