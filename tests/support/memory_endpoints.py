"""A source, a sink and a processor that live in memory, for testing the loop between them."""

import asyncio
import ctypes

from router.connectors.base import Batch, Health
from router.errors import TransientError
from router.pipeline.envelope import Envelope, Outgoing
from router.pipeline.processor import BatchResult
from tests.support.daemon import decision


def envelopes(*values):
    return [Envelope(value, f"memory/{n}", 0) for n, value in enumerate(values)]


class Endpoint:
    """Notes each call in `story`, and fails the calls listed in `failures`, in order."""

    def __init__(self, story, failures=()):
        self.story, self.failures, self.state = story, list(failures), "connected"

    def note(self, call, *details):
        if self.failures[:1] == [call]:
            raise TransientError(f"{self.failures.pop(0)} failed")
        self.story.append((call, *details))

    def health(self):
        return Health(self.state, {"memory": 7})


class MemorySource(Endpoint):
    def __init__(self, story, batches, failures=(), once=True):
        super().__init__(story, failures)
        self.batches = [Batch(envelopes(*values), n) for n, values in enumerate(batches)]
        self.position, self.once = 0, once

    async def start(self):
        self.note("start")

    async def fetch(self, seconds):
        if self.position < len(self.batches):
            self.position += 1
            return self.batches[self.position - 1]
        await asyncio.sleep(0.001)
        return None if self.once else Batch([])

    async def acknowledge(self, batch):
        self.note("acknowledge", batch.receipt)

    async def release(self, batch):
        self.note("release", batch.receipt)
        self.position = min(self.position, batch.receipt)


class MemorySink(Endpoint):
    async def prepare(self, destinations):
        self.note("prepare", *destinations)

    async def publish(self, outgoing):
        self.note("publish", *(out.value for out in outgoing))


class NumberProcessor:
    """A value is its own priority. A few words make it fail as a broken reader would."""

    def __init__(self, destination="out"):
        self.destinations = [destination]

    def process(self, batch):
        return self._to(self.destinations[0], batch, [self._decide(each.value) for each in batch])

    def refuse(self, envelope, refusal):
        return self._to(refusal.code, [envelope], [decision(refusal.id, status="unreadable")])

    def _decide(self, value):
        if value == b"segfault":
            ctypes.string_at(0)
        while value == b"spin":
            pass
        return decision("id", grain=float(value))

    def _to(self, name, batch, decisions):
        outgoing = [
            Outgoing(name, each, each.value, verdict, next(iter(verdict.topics), None))
            for each, verdict in zip(batch, decisions, strict=True)
        ]
        return BatchResult(outgoing, decisions)
