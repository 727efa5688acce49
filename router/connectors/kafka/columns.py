"""Outgoing records as arrays, for the kernel that encodes them.

Python visits a whole column far faster than it visits each record's fields in turn. So the fields
of all that is published at once are gathered column by column, and joined into one array of bytes.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat

import msgspec
import numpy as np

from router.connectors.kafka import records
from router.connectors.kafka.dedupe import dedupe_keys
from router.connectors.kafka.headers import DECISION, NO_DECISION, NO_TOPIC, ORIGIN, other_headers
from router.pipeline.envelope import Outgoing

_NAMES = [name.encode() for name in (*DECISION, *ORIGIN)]


def to_columns(outgoing: Sequence[Outgoing]) -> records.Columns:
    """There must be at least one record."""
    envelopes = [out.envelope for out in outgoing]
    decisions = [out.decision or NO_DECISION for out in outgoing]
    assignments = [out.assignment or NO_TOPIC for out in outgoing]
    others = other_headers(outgoing, decisions)
    nullable = [
        *(field for name, value in chain(*others) for field in (name.encode(), value)),
        *[it.key for it in envelopes],
        *[out.value for out in outgoing],
    ]
    fields = [
        *_NAMES,
        *[field or b"" for field in nullable],
        *_texts([it.id for it in decisions]),
        *_texts([it.topic for it in assignments]),
        *_numbers([it.priority for it in assignments]),
        *_numbers([it.probability for it in assignments]),
        *_texts([out.band for out in outgoing]),
        *_texts([it.decided_by or "" for it in decisions]),
        *_numbers([it.words_read for it in decisions]),
        *_texts([it.model for it in decisions]),
        *_texts(dedupe_keys(outgoing)),
        *_numbers([it.timestamp_ms for it in envelopes]),
        *_texts([it.source for it in envelopes]),
    ]
    lengths = np.fromiter(map(len, fields), np.int64, len(fields))
    starts = lengths.cumsum() - lengths
    is_null = np.frombuffer(bytes([field is None for field in nullable]), np.bool_)
    lengths[len(_NAMES) : len(_NAMES) + len(nullable)][is_null] = records.NULL
    fields.append(records.PADDING)
    has_decision = bytes([out.decision is not None for out in outgoing])
    return records.Columns(
        np.frombuffer(b"".join(fields), np.uint8),
        starts,
        lengths,
        len(_NAMES) + 2 * np.fromiter(chain([0], map(len, others)), np.int64).cumsum(),
        np.frombuffer(has_decision, np.uint8),
    )


def _texts(column: list[str]) -> Iterable[bytes]:
    """A file's name need not be Unicode."""
    return map(str.encode, column, repeat("utf-8"), repeat("backslashreplace"))


def _numbers(column: Sequence[float]) -> list[bytes]:
    """Spelled as in the decision's JSON."""
    return msgspec.json.encode(column)[1:-1].split(b",")
