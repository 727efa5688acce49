"""Outgoing records as arrays, for the kernel that encodes them.

Python visits a whole column far faster than it visits each record's fields in turn. So the fields
of all that is published at once are gathered column by column, and joined into one array of bytes.
"""

from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import msgspec
import numpy as np

from router.connectors.kafka import records
from router.connectors.kafka.dedupe import dedupe_keys
from router.connectors.kafka.headers import DECISION, NO_DECISION, ORIGIN, other_headers
from router.decision import Assignment
from router.kernels.arrays import Longs
from router.pipeline.envelope import Outgoing


class _Fields(NamedTuple):
    pieces: Sequence[bytes]  # once joined, they hold the fields in order
    lengths: Longs
    spans: Longs  # from the start of each field to the start of the next


def to_columns(outgoing: Sequence[Outgoing]) -> records.Columns:
    """There must be at least one record."""
    envelopes = [out.envelope for out in outgoing]
    decisions = [out.decision or NO_DECISION for out in outgoing]
    assignments = [out.assignment or _no_topic(out) for out in outgoing]
    others = other_headers(outgoing, decisions)
    fields = [
        _NAMES,
        _binary([it for name, value in chain(*others) for it in (name.encode(), value)]),
        _binary([it.key for it in envelopes]),
        _binary([out.value for out in outgoing]),
        _texts([it.id for it in decisions]),
        _texts([it.topic for it in assignments]),
        _numbers([it.priority for it in assignments]),
        _numbers([it.probability for it in assignments]),
        _texts([out.band for out in outgoing]),
        _texts([it.decided_by or "" for it in decisions]),
        _numbers([it.words_read for it in decisions]),
        _texts([it.model for it in decisions]),
        _texts(dedupe_keys(outgoing)),
        _numbers([it.timestamp_ms for it in envelopes]),
        _texts([it.source for it in envelopes]),
    ]
    pieces, lengths, spans = zip(*fields, strict=True)
    data = b"".join(chain(*pieces, [records.PADDING]))
    others_before = np.fromiter(accumulate(map(len, others), initial=0), np.int64)
    return records.Columns(
        np.frombuffer(data, np.uint8),
        np.concatenate([[0], *spans]).cumsum(),
        np.concatenate(lengths),
        len(_NAMES.lengths) + 2 * others_before,
        np.frombuffer(bytes([it is not NO_DECISION for it in decisions]), np.uint8),
    )


def _no_topic(out: Outgoing) -> Assignment:
    """An urgent message has a priority even so."""
    return Assignment("", 0.0, out.decision.priority if out.decision else 0.0, 0.0)


def _binary(column: Sequence[bytes | None]) -> _Fields:
    null = records.NULL
    lengths = np.fromiter([null if it is None else len(it) for it in column], np.int64, len(column))
    return _Fields(list(filter(None, column)), lengths, np.maximum(lengths, 0))


def _texts(column: Sequence[str]) -> _Fields:
    """What is not Unicode, as a file's name may not be, is written with backslashes."""
    fields = _ended_by(b"\0", "\0".join(column).encode(errors="backslashreplace") + b"\0")
    if len(fields.lengths) > len(column):  # one of them holds the separator
        return _binary([it.encode(errors="backslashreplace") for it in column])
    return fields


def _numbers(column: Sequence[float]) -> _Fields:
    """Spelled as in the decision's JSON."""
    return _ended_by(b",", msgspec.json.encode(column)[1:-1] + b",")


def _ended_by(separator: bytes, data: bytes) -> _Fields:
    [ends] = (np.frombuffer(data, np.uint8) == ord(separator)).nonzero()
    spans = ends + 1
    spans[1:] -= ends[:-1] + 1
    return _Fields([data], spans - 1, spans)


_NAMES = _texts((*DECISION, *ORIGIN))
