"""Compares the input topic with the outputs, as confluent-kafka reads them."""

import json
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tests.support.kafka import Client, headers


class Audit(NamedTuple):
    inputs: int  # distinct numbers
    lost: int
    duplicated: int
    altered: int  # outputs whose bytes are not their input's
    out_of_order: int  # first copies that came after a later record of their input partition
    dead_letters: int
    spooled: int
    models: int

    def passes(self, sent: int, delivery: str) -> bool:
        allowed = self.duplicated if delivery == "at_least_once" else 0
        faults = self.lost, self.altered, self.out_of_order, self.duplicated - allowed
        return self.inputs == sent and not any(faults)


def audit(
    kafka: Client, inbox: str, outputs: list[str], windows: Sequence[tuple[float, float]] = ()
) -> Audit:
    """Every input but a tombstone must have one output, so the daemons need `max_topics: 1`.

    `windows` are the periods, in seconds since 1970, in which outputs may be out of order.
    """
    numbers, checksums = set(), {}
    for record in kafka.stream(inbox):
        numbers.add(headers(record)["number"])
        if record.value() is not None:
            source = f"{inbox}/{record.partition()}/{record.offset()}"
            checksums[source] = zlib.crc32(record.value())

    copies: Counter[str] = Counter()
    tally: Counter[str] = Counter()
    reached: dict[tuple[str, int, str], int] = {}
    models = set()
    for record in kafka.stream(*outputs):
        found, value = headers(record), record.value()
        source = found["router.source"]
        copies[source] += 1
        models.add(found["router.model"])
        if "router.spool" in found:
            value = Path(json.loads(value)["spool"]).read_bytes()
        tally["altered"] += checksums.get(source) != zlib.crc32(value)
        if copies[source] > 1:
            continue
        tally["dead_letters"] += "router.error" in found
        if "router.spool" in found:  # a pointer follows the rest of its batch
            tally["spooled"] += 1
            continue
        published = record.timestamp()[1] / 1000
        if any(start <= published <= end for start, end in windows):
            continue
        partition, offset = source.rsplit("/", 1)
        route = record.topic(), record.partition(), partition
        tally["out_of_order"] += int(offset) < reached.get(route, 0)
        reached[route] = max(int(offset), reached.get(route, 0))

    return Audit(
        inputs=len(numbers),
        lost=len(checksums.keys() - copies.keys()),
        duplicated=copies.total() - len(copies),
        altered=tally["altered"],
        out_of_order=tally["out_of_order"],
        dead_letters=tally["dead_letters"],
        spooled=tally["spooled"],
        models=len(models),
    )
