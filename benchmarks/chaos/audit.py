"""Compares the inputs with the outputs, as confluent-kafka reads them."""

import json
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import NamedTuple

from confluent_kafka import Message

from tests.support.kafka import Client, headers

# A record's source and its number. An offset can be used again, and a retry can repeat a number.
Identity = tuple[str, int]


class Audit(NamedTuple):
    inputs: int  # distinct numbers
    lost: int
    witnessed: int  # inputs that another client got
    missed: int  # of those, the ones with no output
    duplicated: int
    altered: int  # outputs whose bytes are not their input's
    out_of_order: int  # first copies that came after a later record of their partition and model
    dead_letters: int
    spooled: int
    models: int

    def passes(self, sent: int, delivery: str) -> bool:
        allowed = self.duplicated if delivery == "at_least_once" else 0
        faults = self.lost, self.missed, self.altered, self.out_of_order, self.duplicated - allowed
        return self.inputs == sent and not any(faults)


def identity_of(record: Message) -> Identity:
    source = f"{record.topic()}/{record.partition()}/{record.offset()}"
    return source, int(headers(record)["number"])


def checksums_in(records: Iterable[Message]) -> dict[Identity, int | None]:
    """None for a tombstone."""
    return {
        identity_of(it): None if it.value() is None else zlib.crc32(it.value()) for it in records
    }


def audit(
    kafka: Client,
    inbox: str,
    outputs: list[str],
    windows: Sequence[tuple[float, float]] = (),
    fragile: Mapping[Identity, int | None] = {},
    witnessed: Set[Identity] = frozenset(),
) -> Audit:
    """Every input but a tombstone must have one output, so the daemons need `max_topics: 1`.

    `windows` are the periods, in seconds since 1970, in which outputs may be out of order.
    `fragile` has the inputs from outside the inbox.
    """
    stored = checksums_in(kafka.stream(inbox))
    checksums = {key: it for key, it in {**stored, **fragile}.items() if it is not None}

    copies: Counter[Identity] = Counter()
    tally: Counter[str] = Counter()
    reached: dict[tuple[str, int, str, str], int] = {}
    models = set()
    for record in kafka.stream(*outputs):
        found, value = headers(record), record.value()
        source, number = identity = found["router.source"], int(found["number"])
        copies[identity] += 1
        models.add(found["router.model"])
        if "router.spool" in found:
            value = Path(json.loads(value)["spool"]).read_bytes()
        tally["altered"] += checksums.get(identity) != zlib.crc32(value)
        if copies[identity] > 1:
            continue
        tally["dead_letters"] += "router.error" in found
        if "router.spool" in found:  # a pointer follows the rest of its batch
            tally["spooled"] += 1
            continue
        published = record.timestamp()[1] / 1000
        if any(start <= published <= end for start, end in windows):
            continue
        partition, offset = source.rsplit("/", 1)
        # A batch that comes again after a reload may send a message where it did not go before.
        route = record.topic(), record.partition(), partition, found["router.model"]
        place = -number if identity in fragile else int(offset)
        tally["out_of_order"] += place < reached.get(route, 0)
        reached[route] = max(place, reached.get(route, 0))

    return Audit(
        inputs=len({number for _, number in stored}),
        lost=len(checksums.keys() - copies.keys()),
        witnessed=len(witnessed),
        missed=len(witnessed - copies.keys()),
        duplicated=copies.total() - len(copies),
        altered=tally["altered"],
        out_of_order=tally["out_of_order"],
        dead_letters=tally["dead_letters"],
        spooled=tally["spooled"],
        models=len(models),
    )
