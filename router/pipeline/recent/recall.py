"""Brings the memory to bear on a batch, and adds the batch to it."""

from collections.abc import Callable, Collection, Sequence
from itertools import compress, repeat
from typing import NamedTuple, cast
from zlib import crc32

import google_crc32c
import numpy as np

from router.config.reading import path_steps
from router.config.settings import Settings
from router.decision import Decision
from router.kernels.arrays import Hashes
from router.message import Message, Refusal
from router.model.contents import Characters
from router.pipeline.envelope import Envelope
from router.pipeline.origin import input_topic
from router.pipeline.read.identity import content_id
from router.pipeline.read.own_fields import RawRecords
from router.pipeline.read.thread_links import Links, thread_links
from router.pipeline.recent.corrected import title_digest
from router.pipeline.recent.memory import Entry, Memory
from router.pipeline.recent.sketch import SCOPE, TIME, sketches
from router.pipeline.recent.threads import Threads

Overrule = Callable[[int, Decision], Decision]  # applies the rules to the message at an index

_CONTENT_ID = len(content_id(b""))


class _Batch(NamedTuple):
    """The four run in step."""

    envelopes: Sequence[Envelope]
    items: Sequence[bytes]
    messages: Sequence[Message | Refusal]
    decisions: list[Decision]


class Recall:
    def __init__(
        self, settings: Settings, topics: Collection[str], characters: Characters, tenants: bool
    ) -> None:
        """With `tenants`, messages from different input topics know nothing of each other."""
        self.memory = Memory(settings)
        self._characters, self._has_tenants = characters, tenants
        self._threads = Threads(settings, topics) if settings.threads.follow else None
        self._id_paths = tuple(map(path_steps, settings.threads.id))
        self._finds_repeats = settings.repeats.action is not None
        if self._finds_repeats:
            sketches([], characters)  # compiles the kernel

    def take_over(self, earlier: "Recall") -> None:
        """The memory outlives a reload."""
        self.memory = earlier.memory

    def apply(
        self,
        envelopes: Sequence[Envelope],
        items: Sequence[bytes],
        messages: Sequence[Message | Refusal],
        decisions: list[Decision],
        overrule: Overrule | None,
    ) -> None:
        """Changes the decisions in place. Applying it to a message twice gives the same result."""
        batch = _Batch(envelopes, items, messages, decisions)
        entries = self._entries(batch)
        is_new = [type(it) is Message for it in batch.messages]
        earlier = list(map(self.memory.by_digest.get, [it.digest for it in entries]))
        for index in compress(range(len(entries)), earlier):
            entry, before = entries[index], cast(Entry, earlier[index])
            if before.id == entry.id:
                is_new[index], entry.repeat_of = False, before.repeat_of
        if self._threads:
            links = thread_links(RawRecords(items), self._id_paths)
            self._follow(self._threads, batch, entries, links, is_new, overrule)
        self._remember(batch, entries, is_new)

    def _entries(self, batch: _Batch) -> list[Entry]:
        ids, digests = (
            [it.id for it in batch.decisions],
            list(map(google_crc32c.value, batch.items)),
        )
        for index in [index for index, it in enumerate(ids) if len(it) == _CONTENT_ID]:
            if _has_no_id(batch, index):  # then only its source tells it from an exact copy
                source = batch.envelopes[index].source.encode(errors="replace")
                digests[index] = crc32(source, digests[index])
        topics = [it.topics for it in batch.decisions] if self._threads else repeat(())
        entries = list(map(Entry, ids, digests, topics))
        if self._has_tenants:
            for entry, envelope, it in zip(entries, batch.envelopes, batch.messages, strict=True):
                entry.tenant = input_topic(envelope)
                entry.digest = crc32(entry.tenant.encode(), entry.digest)
                entry.title_digest = title_digest(it.title) if isinstance(it, Message) else 0
        return entries

    def _follow(
        self,
        threads: Threads,
        batch: _Batch,
        entries: list[Entry],
        all_links: list[Links | None],
        is_new: list[bool],
        overrule: Overrule | None,
    ) -> None:
        """In order, since a reply may be in the same batch as what it answers."""
        memory, decisions = self.memory, batch.decisions
        for index, (entry, links) in enumerate(zip(entries, all_links, strict=True)):
            if decisions[index].error:
                continue
            if links and (given := threads.follow(entry, links, decisions[index], memory)):
                decisions[index] = _overruled(given, index, overrule) if overrule else given
            # One that is replayed under a new model may go elsewhere, and its replies with it.
            if is_new[index] or _topics(entry) != _topics(memory.by_digest[entry.digest]):
                is_new[index] = True
                memory.link(entry)

    def _remember(self, batch: _Batch, entries: list[Entry], is_new: list[bool]) -> None:
        indices = list(compress(range(len(entries)), is_new))
        new = list(compress(entries, is_new))
        rows = self._sketches(batch, new, is_new) if self._finds_repeats else None
        for at in self.memory.remember(new, rows):
            if new[at].repeat_of == new[at].id and not _has_no_id(batch, indices[at]):
                new[at].repeat_of = ""  # an edit of a message is still that message
        self.memory.seal(new, rows)
        if self._finds_repeats:
            for index in compress(range(len(entries)), [it.repeat_of for it in entries]):
                batch.decisions[index].repeat_of = entries[index].repeat_of

    def _sketches(self, batch: _Batch, new: list[Entry], is_new: list[bool]) -> Hashes:
        messages = cast(list[Message], list(compress(batch.messages, is_new)))
        rows = sketches(messages, self._characters)
        times = [it.timestamp_ms for it in compress(batch.envelopes, is_new)]
        rows[:, TIME] = np.array(times, np.int64).clip(0)
        if self._has_tenants:
            rows[:, SCOPE] += np.array([crc32(it.tenant.encode()) << 1 for it in new], np.uint64)
        return rows


def _overruled(given: Decision, index: int, overrule: Overrule) -> Decision:
    made = overrule(index, given)
    if made is not given and set(_topics(made)).isdisjoint(_topics(given)):
        made.follows = None
    return made


def _has_no_id(batch: _Batch, index: int) -> bool:
    return batch.decisions[index].id == content_id(batch.items[index])


def _topics(holder: Entry | Decision) -> list[str]:
    return [it.topic for it in holder.topics]
