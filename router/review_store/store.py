"""The SQLite file of kept messages: adding, finding and forgetting them. Any thread may call it."""

import sqlite3
import threading
import time
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple
from weakref import WeakSet

import msgspec
from msgspec.msgpack import decode, encode
from msgspec.structs import replace

from router.errors import RouterError
from router.message import Message
from router.review_store import search
from router.review_store.schema import (
    NO_TOPIC,
    UNRECORDED,
    Arrival,
    Delivery,
    Kept,
    Original,
    Review,
    Routing,
    fingerprint,
)
from router.storage.database import Format, connect, explained, migrate, transaction

MOST_CHARACTERS = 100_000  # of each field of the text
MOST_ORIGINAL_BYTES = 1 << 20
_CAPTION_CHARACTERS = 200
_SAME_DECISION_SECONDS = 60  # the records of one decision are published together
_PRUNED_AT_ONCE = 100
_BUSY_SECONDS = 30
_COLUMNS = "number, id, sender, subject, has_text, revision, routing, review, delivery"
_ADD_TO_VOLUME = (
    "INSERT INTO volume VALUES (?, ?, ?, ?4) ON CONFLICT DO UPDATE SET count = count + ?4"
)
_FORMAT_1 = """
CREATE TABLE messages (
    number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT, sender TEXT, subject TEXT, has_text INTEGER,
    revision INTEGER DEFAULT 0, routing BLOB, review BLOB, fingerprint BLOB UNIQUE, time REAL,
    lot INTEGER DEFAULT (random()), is_sampled INTEGER DEFAULT 0
);
CREATE INDEX by_id ON messages (id);
CREATE INDEX by_time ON messages (time);
CREATE INDEX reviewed ON messages (number) WHERE review IS NOT NULL;
CREATE INDEX sampled ON messages (number) WHERE is_sampled;
CREATE INDEX unsampled ON messages (lot) WHERE has_text AND NOT is_sampled;
CREATE TABLE contents (number INTEGER PRIMARY KEY, message BLOB, original BLOB);
CREATE TABLE volume (
    day INTEGER, kind TEXT, name TEXT, count INTEGER, PRIMARY KEY (day, kind, name)
) WITHOUT ROWID;
CREATE TABLE pruned (up_to REAL);
INSERT INTO pruned VALUES (0);
CREATE VIRTUAL TABLE search USING fts5 (
    text, tags, content = '', columnsize = 0, tokenize = 'porter unicode61 remove_diacritics 2'
);
"""


def _to_format_2(connection: sqlite3.Connection) -> None:
    """Adds deliveries, attachments and topics' keys. Fingerprints and the index are made anew."""
    connection.execute("ALTER TABLE messages ADD delivery BLOB")
    connection.execute("ALTER TABLE contents ADD attachments BLOB")
    connection.execute("CREATE TABLE topic_keys (key TEXT PRIMARY KEY, topic TEXT)")
    connection.execute("CREATE TABLE identity AS SELECT hex(randomblob(8)) AS name")
    connection.execute("INSERT INTO search (search) VALUES ('delete-all')")
    for number, routing, review, text, packed in connection.execute(
        "SELECT number, routing, review, message, original"
        " FROM contents CROSS JOIN messages USING (number)"
    ):
        message = decode(text, type=Message)
        original = packed and decode(zlib.decompress(packed), type=Original)
        delivery = Delivery((UNRECORDED,) if decode(routing).get("is_sent_elsewhere") else ())
        connection.execute(
            "UPDATE messages SET fingerprint = ?, delivery = ? WHERE number = ?",
            (fingerprint(message, original), encode(delivery), number),
        )
        decided = decode(routing, type=Routing), review and decode(review, type=Review)
        entry = search.entry(Kept(number, message.id, "", "", True, 0, *decided, delivery), message)
        connection.execute("INSERT INTO search (rowid, text, tags) VALUES (?, ?, ?)", entry)


_FORMAT = Format(
    "the file of kept messages",
    int.from_bytes(b"SKMK"),
    [_FORMAT_1, _to_format_2],
    "delete the file. No correction is lost with it",
)


class _Connection(sqlite3.Connection):
    def __del__(self) -> None:
        self.close()


class Database:
    """Each thread has a connection of its own, so readers never wait for a writer."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._local = threading.local()
        self._connections: WeakSet[sqlite3.Connection] = WeakSet()  # each ends with its thread
        self._writer = threading.Lock()  # fairer than SQLite's own polling
        try:
            with self._connection() as connection:
                migrate(connection, path, _FORMAT)
        except RouterError:
            self.close()
            raise

    def run(self, statement: str, *values: object) -> list[Any]:
        with self._connection() as connection:
            return connection.execute(statement, values).fetchall()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """What this thread runs inside is one transaction."""
        with self._writer, self._connection() as connection, transaction(connection):
            yield

    def close(self) -> None:
        for connection in list(self._connections):
            connection.close()

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        with explained(self.path, _FORMAT, passing=RouterError):
            yield getattr(self._local, "connection", None) or self._connect()

    def _connect(self) -> sqlite3.Connection:
        connection = connect(self.path, _BUSY_SECONDS, _Connection)
        self._connections.add(connection)
        connection.execute("PRAGMA synchronous = NORMAL")  # the output still has what a crash loses
        connection.execute("PRAGMA secure_delete = ON")
        self._local.connection = connection
        return connection


class Retention(NamedTuple):
    messages: int = 100_000
    days: float = 30
    megabytes: int = 2000


class Page(NamedTuple):
    messages: list[Kept]
    before: int | None  # the rank to ask with for the previous page, if there is one
    after: int | None


class Volume(NamedTuple):
    """How many kept messages each day has, by the day's ordinal."""

    by_topic: dict[str, Counter[int]]
    by_status: dict[str, Counter[int]]

    @property
    def total(self) -> int:
        return sum(days.total() for days in self.by_status.values())


class KeptMessages:
    def __init__(self, path: Path, retention: Retention | None = None) -> None:
        database = Database(path)
        self._run, self._writing, self.close = database.run, database.writing, database.close
        self.retention = retention or Retention()
        # Forms carry this, since a file that is made anew gives its numbers to other messages.
        self.identity: str = self._run("SELECT name FROM identity")[0][0]

    def add(self, arrivals: Iterable[Arrival]) -> int:
        """Returns how many are new. Adding one twice does no harm."""
        with self._writing():
            oldest = self._oldest_wanted()
            return sum(self._add(it) for it in arrivals if it.routing.time > oldest)

    def lacks(self, message_id: str, topic: str, published: float, up_to: int) -> bool:
        """Whether a record may be new to the messages up to that number. It needs no text."""
        found = self._select("id = ? AND +time = ? AND +number <= ?", message_id, published, up_to)
        is_known = any(topic in (it.routing.topics or (NO_TOPIC,)) for it in found)
        return not is_known and published > self._oldest_wanted()

    def prune(self) -> None:
        """The oldest go first, a few at a time, so that a reviewer's answer need not wait."""
        surplus = self.volume().total - self.retention.messages
        size = 1  # most often there is nothing to do
        while True:
            with self._writing():
                for kept in (oldest := self._select("1 ORDER BY time LIMIT ?", size)):
                    if not (surplus > 0 or kept.routing.time <= self._expiry() or self._is_full()):
                        return
                    self._forget(kept)
                    surplus -= 1
            if len(oldest) < size:
                return
            size = _PRUNED_AT_ONCE

    def get(self, number: int) -> Kept | None:
        return next(iter(self._select("number = ?", number)), None)

    def several(self, numbers: Iterable[int]) -> list[Kept]:
        return [kept for number in numbers if (kept := self.get(number))]

    def with_id(self, message_id: str) -> list[Kept]:
        """The latest first. Two tenants may each have a ticket 1042."""
        return self._select("id = ? ORDER BY number DESC LIMIT 100", message_id)

    def latest(self, most: int) -> list[Kept]:
        """Only those that have text."""
        return self._select("has_text ORDER BY number DESC LIMIT ?", most)

    def last_number(self) -> int:
        return int(self._run("SELECT max(number) FROM messages")[0][0] or 0)

    def reviewed(self) -> list[Kept]:
        return self._select("review IS NOT NULL ORDER BY number")

    def message(self, number: int) -> Message | None:
        return decode(text, type=Message) if (text := self._content("message", number)) else None

    def with_texts(self, listed: Iterable[Kept]) -> dict[Kept, Message]:
        """Those that have text, and have not been pruned since they were listed."""
        return {it: text for it in listed if it.has_text and (text := self.message(it.number))}

    def original(self, number: int) -> Original | None:
        packed = self._content("original", number)
        return decode(zlib.decompress(packed), type=Original) if packed else None

    def attachments(self, number: int) -> list[str]:
        names = self._content("attachments", number)
        return decode(names, type=list[str]) if names else []

    def page(
        self, wanted: search.Filter, size: int, after: int = -1, before: int | None = None
    ) -> Page:
        backwards, beyond = before is not None, after if before is None else before
        numbers = search.numbers(self._run, wanted, beyond, size + 1, backwards=backwards)
        has_more = len(numbers) > size
        if backwards and not has_more:
            return self.page(wanted, size)
        found = sorted(self.several(numbers[:size]), key=search.rank)
        if not found:
            return Page([], after + 1 if after >= 0 else None, None)
        return Page(
            found,
            search.rank(found[0]) if backwards or after >= 0 else None,
            search.rank(found[-1]) if backwards or has_more else None,
        )

    def volume(self) -> Volume:
        found: dict[str, dict[str, Counter[int]]] = {"topic": {}, "status": {}}
        for day, kind, name, count in self._run("SELECT * FROM volume"):
            found[kind].setdefault(name, Counter())[day] = count
        return Volume(found["topic"], found["status"])

    def set_reviews(self, reviews: Mapping[int, Review | None]) -> None:
        with self._writing():
            for kept in self.several(reviews):
                delivery = replace(kept.delivery, failure="")  # that was the old answer's
                self._change(kept, kept._replace(review=reviews[kept.number], delivery=delivery))

    def set_delivery(self, number: int, delivery: Delivery) -> None:
        with self._writing():
            if kept := self.get(number):
                self._change(kept, kept._replace(delivery=delivery))

    def topic_keys(self) -> dict[str, str]:
        """The topic that each key of the keyboard was last given to."""
        return dict(self._run("SELECT key, topic FROM topic_keys"))

    def set_topic_keys(self, topics: Mapping[str, str]) -> None:
        with self._writing():
            for key, topic in topics.items():
                self._run("REPLACE INTO topic_keys VALUES (?, ?)", key, topic)

    def draw(self, passed_over: Collection[int]) -> Kept | None:
        """The next message of the random sample. Each was given a random `lot` when it came."""
        condition = "has_text AND NOT is_sampled AND review IS NULL ORDER BY lot LIMIT ?"
        found = self._select(condition, len(passed_over) + 1)
        return next((kept for kept in found if kept.number not in passed_over), None)

    def sample_up_to(self, number: int) -> None:
        """A message that was reviewed before its lot came up counts too.

        Leaving those out would bias the sample, since the hard cases are reviewed first.
        """
        with self._writing():
            self._run(
                "UPDATE messages SET is_sampled = 1 WHERE has_text AND NOT is_sampled"
                " AND review IS NOT NULL AND lot <= (SELECT lot FROM messages WHERE number = ?)",
                number,
            )

    def sample(self, most: int) -> list[Kept]:
        """Without answers for only some topics, which cannot say whether the routing was right."""
        found = self._select("is_sampled ORDER BY number DESC LIMIT ?", most)
        return [it for it in found if it.review and it.review.judged is None]

    def _select(self, condition: str, *values: object) -> list[Kept]:
        rows = self._run(f"SELECT {_COLUMNS} FROM messages WHERE {condition}", *values)
        return [_kept(*row) for row in rows]

    def _content(self, column: str, number: int) -> bytes | None:
        rows = self._run(f"SELECT {column} FROM contents WHERE number = ?", number)
        return next((value for (value,) in rows), None)

    def _add(self, arrival: Arrival) -> bool:
        whole, routing, original, attachments = arrival
        message = Message(*(it[:MOST_CHARACTERS] for it in msgspec.structs.astuple(whole)))
        has_text = bool(message.title.strip() or message.body.strip() or message.sender)
        identity = fingerprint(message, original)
        if known := self._select("fingerprint = ?", identity):
            self._change(known[0], _updated(known[0], routing))
            return False
        if routing.is_by_reviewer:
            return False
        if not has_text and self._select("id = ? LIMIT 1", message.id):
            return False  # it was kept with its text, before a consumer took it from the output
        sender = _caption(message.sender_name or message.sender or message.feed)
        subject = _caption(message.title.strip() or message.body.lstrip())
        row = message.id, sender, subject, has_text, encode(routing), encode(Delivery())
        statement = (
            "INSERT INTO messages (id, sender, subject, has_text, routing, delivery, fingerprint,"
            " time) VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING number"
        )
        ((number,),) = self._run(statement, *row, identity, routing.time)
        if original and len(original.value) > MOST_ORIGINAL_BYTES:
            original = replace(original, value=b"")
        packed = original and zlib.compress(encode(original), 1)
        contents = number, encode(message), packed, encode(attachments)
        self._run("INSERT INTO contents VALUES (?, ?, ?, ?)", *contents)
        self._index(Kept(number, message.id, sender, subject, has_text, 0, routing, None), +1)
        return True

    def _change(self, old: Kept, new: Kept) -> None:
        if new == old:
            return
        self._index(old, -1)
        self._index(new, +1)
        self._run(
            "UPDATE messages SET routing = ?1, time = ?2, review = ?3, revision = revision + ?4,"
            " is_sampled = is_sampled AND ?3 IS NOT NULL, delivery = ?5 WHERE number = ?6",
            encode(new.routing),
            new.routing.time,
            new.review and encode(new.review),
            new.review != old.review,
            encode(new.delivery),
            old.number,
        )

    def _forget(self, kept: Kept) -> None:
        self._index(kept, -1)
        for table in "messages", "contents":
            self._run(f"DELETE FROM {table} WHERE number = ?", kept.number)
        self._run("UPDATE pruned SET up_to = max(up_to, ?)", kept.routing.time)

    def _index(self, kept: Kept, step: int) -> None:
        """Enters a message in the search index and the counts, or with -1 takes it out."""
        message, routing = self.message(kept.number), kept.routing
        assert message is not None
        statement = "INSERT INTO search (search, rowid, text, tags) VALUES (?, ?, ?, ?)"
        self._run(statement, "delete" if step < 0 else None, *search.entry(kept, message))
        day = utc_day(routing.time)
        for kind, name in [("status", routing.status), *(("topic", it) for it in routing.topics)]:
            self._run(_ADD_TO_VOLUME, day, kind, name, step)
        if step < 0:
            self._run("DELETE FROM volume WHERE day = ? AND count = 0", day)

    def _is_full(self) -> bool:
        pages, free, size = (
            int(self._run(f"PRAGMA {name}")[0][0])
            for name in ("page_count", "freelist_count", "page_size")
        )
        return (pages - free) * size > self.retention.megabytes * 10**6

    def _expiry(self) -> float:
        return time.time() - self.retention.days * 86_400

    def _oldest_wanted(self) -> float:
        """What was pruned is still in the output, and must not come back after a restart."""
        return max(float(self._run("SELECT up_to FROM pruned")[0][0]), self._expiry())


def _kept(number: int, *row: Any) -> Kept:
    message_id, sender, subject, has_text, revision, routing, review, delivery = row
    review = review and decode(review, type=Review)
    decoded = decode(routing, type=Routing), review, decode(delivery, type=Delivery)
    return Kept(number, message_id, sender, subject, bool(has_text), revision, *decoded)


def _updated(kept: Kept, record: Routing) -> Kept:
    """The output also shows what was sent on, even by a send that seemed to fail."""
    if not record.is_by_reviewer:
        return kept._replace(routing=_merged(kept.routing, record))
    reached = [it for it in record.topics or (NO_TOPIC,) if it not in kept.delivered]
    if kept.delivery.is_moved or not reached:
        return kept
    earlier = (it for it in kept.delivery.topics if it != UNRECORDED)
    return kept._replace(delivery=Delivery((*earlier, *reached)))


def _merged(known: Routing, other: Routing) -> Routing:
    """A message has a record for each topic, and may be routed again much later."""
    if abs(other.time - known.time) > _SAME_DECISION_SECONDS or other.model != known.model:
        return other if other.time > known.time else known
    best, rest = (other, known) if other.priority > known.priority else (known, other)
    topics = tuple(dict.fromkeys(best.topics + rest.topics))
    return replace(best, topics=topics, time=known.time)


def _caption(text: str) -> str:
    return " ".join(text[:_CAPTION_CHARACTERS].split())


def utc_day(seconds: float) -> int:
    return date(1970, 1, 1).toordinal() + int(seconds // 86_400)


def messages_with_id(path: Path, message_id: str) -> list[Message]:
    """The latest first, for another process. It makes no file."""
    if not path.exists():
        return []
    with closing(KeptMessages(path)) as kept:
        return [*kept.with_texts(kept.with_id(message_id)).values()]
