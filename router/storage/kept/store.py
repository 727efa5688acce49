"""Adding, finding and forgetting kept messages. Any thread may call it."""

import sqlite3
import time
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from router.message import Message
from router.storage.kept import rows, search
from router.storage.kept.database import Database
from router.storage.kept.records import Arrival, Kept, Original, Review

_PRUNED_AT_ONCE = 100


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
        self._database = Database(path)
        self.retention = retention or Retention()

    def close(self) -> None:
        self._database.close()

    def add(self, arrivals: Iterable[Arrival]) -> int:
        """Returns how many are new. Adding one twice does no harm."""
        with self._database.writing() as connection:
            oldest = self._oldest_wanted(connection)
            return sum(rows.add(connection, it) for it in arrivals if it.routing.time > oldest)

    def lacks(self, message_id: str, topic: str, published: float) -> bool:
        """Whether a record of the output has anything to add, told without its text."""
        with self._database.reading() as connection:
            found = rows.select(connection, "id = ? AND +time = ?", message_id, published)
            is_known = any(topic in (it.routing.topics or ("",)) for it in found)
            return not is_known and published > self._oldest_wanted(connection)

    def prune(self) -> None:
        """The oldest go first, a few at a time, so that a reviewer's answer need not wait."""
        surplus = self.volume().total - self.retention.messages
        size = 1  # most often there is nothing to do
        while True:
            with self._database.writing() as connection:
                oldest = rows.select(connection, "1 ORDER BY time LIMIT ?", size)
                expiry = self._oldest_wanted(connection, since_pruning=False)
                gone = 0
                for kept in oldest:
                    is_too_large = rows.bytes_used(connection) > self.retention.megabytes * 10**6
                    if not (gone < surplus or kept.routing.time <= expiry or is_too_large):
                        break
                    rows.forget(connection, kept)
                    gone += 1
            if gone < size:
                return
            surplus, size = surplus - gone, _PRUNED_AT_ONCE

    def get(self, number: int) -> Kept | None:
        return next(iter(self._select("number = ?", number)), None)

    def several(self, numbers: Iterable[int]) -> list[Kept]:
        return [kept for number in numbers if (kept := self.get(number))]

    def with_id(self, message_id: str) -> list[Kept]:
        """The latest first. Two tenants may each have a ticket 1042."""
        return self._select("id = ? ORDER BY number DESC LIMIT 100", message_id)

    def latest(self, most: int) -> list[Kept]:
        """Of those that have text."""
        return self._select("has_text ORDER BY number DESC LIMIT ?", most)

    def last_number(self) -> int:
        return max((it.number for it in self._select("1 ORDER BY number DESC LIMIT 1")), default=0)

    def reviewed(self) -> list[Kept]:
        return self._select("review IS NOT NULL ORDER BY number")

    def message(self, number: int) -> Message | None:
        with self._database.reading() as connection:
            return rows.message_of(connection, number)

    def original(self, number: int) -> Original | None:
        with self._database.reading() as connection:
            query = "SELECT original FROM contents WHERE number = ? AND original IS NOT NULL"
            row = connection.execute(query, (number,)).fetchone()
        return msgspec.msgpack.decode(zlib.decompress(row[0]), type=Original) if row else None

    def page(
        self, wanted: search.Filter, size: int, after: int = -1, before: int | None = None
    ) -> Page:
        backwards = before is not None
        with self._database.reading() as connection:
            beyond = after if before is None else before
            numbers = search.numbers(connection, wanted, beyond, size + 1, backwards=backwards)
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
        with self._database.reading() as connection:
            for day, kind, name, count in connection.execute("SELECT * FROM volume"):
                found[kind].setdefault(name, Counter())[day] = count
        return Volume(found["topic"], found["status"])

    def set_reviews(self, reviews: Mapping[int, Review | None]) -> None:
        with self._database.writing() as connection:
            for number, review in reviews.items():
                for kept in rows.select(connection, "number = ?", number):
                    rows.change(connection, kept, kept._replace(review=review))

    def set_sent_elsewhere(self, numbers: Iterable[int], *, to: bool) -> None:
        with self._database.writing() as connection:
            for number in numbers:
                for kept in rows.select(connection, "number = ?", number):
                    routing = msgspec.structs.replace(kept.routing, is_sent_elsewhere=to)
                    rows.change(connection, kept, kept._replace(routing=routing))

    def draw(self, passed_over: Collection[int]) -> Kept | None:
        """The next message of the random sample. Each drew its lot when it came."""
        condition = "has_text AND NOT is_sampled AND review IS NULL ORDER BY lot LIMIT ?"
        found = self._select(condition, len(passed_over) + 1)
        return next((kept for kept in found if kept.number not in passed_over), None)

    def sample_up_to(self, number: int) -> None:
        """A message that was reviewed before its lot came up counts too.

        Leaving those out would bias the sample, since the hard cases are reviewed first.
        """
        with self._database.writing() as connection:
            connection.execute(
                "UPDATE messages SET is_sampled = 1 WHERE has_text AND NOT is_sampled"
                " AND review IS NOT NULL AND lot <= (SELECT lot FROM messages WHERE number = ?)",
                (number,),
            )

    def sample(self, most: int) -> list[Kept]:
        return self._select("is_sampled ORDER BY number DESC LIMIT ?", most)

    def _select(self, condition: str, *values: object) -> list[Kept]:
        with self._database.reading() as connection:
            return rows.select(connection, condition, *values)

    def _oldest_wanted(self, connection: sqlite3.Connection, since_pruning: bool = True) -> float:
        """What was pruned is still in the output, and must not come back after a restart."""
        (pruned,) = connection.execute("SELECT up_to FROM pruned").fetchone()
        return max(float(pruned) * since_pruning, time.time() - self.retention.days * 86_400)


def messages_with_id(path: Path, message_id: str) -> list[Message]:
    """The latest first, for another process. It makes no file."""
    if not path.exists():
        return []
    with closing(KeptMessages(path)) as kept:
        found = (kept.message(it.number) for it in kept.with_id(message_id) if it.has_text)
        return [message for message in found if message]
