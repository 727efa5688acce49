"""One message's rows in the tables, kept in step with the search index and the counts."""

import hashlib
import sqlite3
import zlib
from datetime import date
from typing import Any

import msgspec
from msgspec.structs import replace

from router.message import Message
from router.storage.corrections.correction import wording
from router.storage.kept import search
from router.storage.kept.records import Arrival, Kept, Review, Routing

MOST_CHARACTERS = 100_000  # of each field of the text
MOST_ORIGINAL_BYTES = 1 << 20
_CAPTION_CHARACTERS = 200
_SAME_DECISION_SECONDS = 60  # the records of one decision are published together
_COLUMNS = "number, id, sender, subject, has_text, revision, routing, review"

_encode = msgspec.msgpack.encode
_decode_message = msgspec.msgpack.Decoder(Message).decode
_decode_routing = msgspec.msgpack.Decoder(Routing).decode
_decode_review = msgspec.msgpack.Decoder(Review).decode


def select(connection: sqlite3.Connection, condition: str, *values: object) -> list[Kept]:
    rows = connection.execute(f"SELECT {_COLUMNS} FROM messages WHERE {condition}", values)
    return [_kept(*row) for row in rows]


def _kept(number: int, *row: Any) -> Kept:
    message_id, sender, subject, has_text, revision, routing, review = row
    decoded = _decode_routing(routing), review and _decode_review(review)
    return Kept(number, message_id, sender, subject, bool(has_text), revision, *decoded)


def message_of(connection: sqlite3.Connection, number: int) -> Message | None:
    row = connection.execute("SELECT message FROM contents WHERE number = ?", (number,)).fetchone()
    return _decode_message(row[0]) if row else None


def add(connection: sqlite3.Connection, arrival: Arrival) -> bool:
    whole, routing, original = arrival
    message = Message(*(it[:MOST_CHARACTERS] for it in msgspec.structs.astuple(whole)))
    has_text = bool(message.title.strip() or message.body.strip() or message.sender)
    fingerprint = hashlib.sha256(_encode((message.id, wording(message)))).digest()[:16]
    if known := select(connection, "fingerprint = ?", fingerprint):
        change(connection, known[0], known[0]._replace(routing=_merged(known[0].routing, routing)))
        return False
    if not has_text and select(connection, "id = ? LIMIT 1", message.id):
        return False  # its reader has taken it from the output since

    sender = _caption(message.sender_name or message.sender or message.feed)
    subject = _caption(message.title.strip() or message.body.lstrip())
    (number,) = connection.execute(
        "INSERT INTO messages (id, sender, subject, has_text, routing, fingerprint, time)"
        " VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING number",
        (message.id, sender, subject, has_text, _encode(routing), fingerprint, routing.time),
    ).fetchone()
    fits = original is not None and len(original.value) <= MOST_ORIGINAL_BYTES
    packed = zlib.compress(_encode(original), 1) if fits else None
    connection.execute("INSERT INTO contents VALUES (?, ?, ?)", (number, _encode(message), packed))
    kept = Kept(number, message.id, sender, subject, has_text, 0, routing, None)
    _index(connection, kept, message, +1)
    return True


def _merged(known: Routing, other: Routing) -> Routing:
    """A message has a record for each topic, and may be routed again much later."""
    if abs(other.time - known.time) > _SAME_DECISION_SECONDS or other.model != known.model:
        return other if other.time > known.time else known
    best, rest = (other, known) if other.priority > known.priority else (known, other)
    topics = tuple(dict.fromkeys(best.topics + rest.topics))
    return replace(best, topics=topics, time=known.time, is_sent_elsewhere=known.is_sent_elsewhere)


def change(connection: sqlite3.Connection, old: Kept, new: Kept) -> None:
    if new == old:
        return
    message = message_of(connection, old.number)
    assert message is not None
    _index(connection, old, message, -1)
    _index(connection, new, message, +1)
    connection.execute(
        "UPDATE messages SET routing = ?1, time = ?2, review = ?3, revision = revision + ?4,"
        " is_sampled = is_sampled AND ?3 IS NOT NULL WHERE number = ?5",
        (
            _encode(new.routing),
            new.routing.time,
            new.review and _encode(new.review),
            new.review != old.review,
            old.number,
        ),
    )


def forget(connection: sqlite3.Connection, kept: Kept) -> None:
    message = message_of(connection, kept.number)
    assert message is not None
    _index(connection, kept, message, -1)
    for table in "messages", "contents":
        connection.execute(f"DELETE FROM {table} WHERE number = ?", (kept.number,))
    connection.execute("UPDATE pruned SET up_to = max(up_to, ?)", (kept.routing.time,))


def _index(connection: sqlite3.Connection, kept: Kept, message: Message, step: int) -> None:
    """Enters a message in the search index and the counts, or with -1 takes it out."""
    connection.execute(
        "INSERT INTO search (search, rowid, text, tags) VALUES (?, ?, ?, ?)",
        ("delete" if step < 0 else None, *search.entry(kept, message)),
    )
    day = utc_day(kept.routing.time)
    for kind, name in [
        ("status", kept.routing.status),
        *(("topic", it) for it in kept.routing.topics),
    ]:
        connection.execute(
            "INSERT INTO volume VALUES (?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET count = count + excluded.count",
            (day, kind, name, step),
        )
    if step < 0:
        connection.execute("DELETE FROM volume WHERE day = ? AND count = 0", (day,))


def utc_day(seconds: float) -> int:
    return date(1970, 1, 1).toordinal() + int(seconds // 86_400)


def bytes_used(connection: sqlite3.Connection) -> int:
    pages, free, size = (
        int(connection.execute(f"PRAGMA {name}").fetchone()[0])
        for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size


def _caption(text: str) -> str:
    return " ".join(text[:_CAPTION_CHARACTERS].split())
