"""Follows threads and finds repeats in a batch, and adds the batch to the memory."""

from collections.abc import Callable, Collection, Sequence
from itertools import compress, repeat
from typing import NamedTuple, cast
from zlib import crc32

import google_crc32c
import numpy as np
from msgspec.structs import replace

from router.config.reading import path_steps
from router.config.settings import Settings
from router.decision import Assignment, DecidedBy, Decision
from router.kernels.arrays import Hashes
from router.message import Message, Refusal, content_id
from router.model.contents import Characters
from router.pipeline.automatic import lower_if_automatic
from router.pipeline.envelope import Envelope, input_topic
from router.pipeline.read.own_fields import Links, RawRecords, thread_links
from router.pipeline.recent.copies import SCOPE, TIME, sketches
from router.pipeline.recent.memory import Memory, Remembered, title_digest
from router.pipeline.rules.engine import Banding

_RECORD_THREAD = "thread "  # keeps thread 7 apart from the message whose id is 7
_CONTENT_ID = len(content_id(b""))

Overrule = Callable[[int, Decision], Decision]  # applies the rules to the message at an index


def _came_first(entry: Remembered, latest: Remembered, memory: Memory) -> bool:
    """Whether this is a redelivery of a message that first came no later than its leader."""
    before = memory.by_digest.get(entry.digest)
    if before is None or before.leader:
        return False
    leader = memory.arrivals.get(entry.prefix + (latest.leader or latest.id), -1)
    return leader >= memory.arrivals.get(entry.prefix + entry.id, 0)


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
        """`topics` can be routed to now. With `tenants`, each input topic keeps to itself."""
        self.memory = Memory(settings)
        self._characters, self._has_tenants = characters, tenants
        self._topics = {it.casefold(): it for it in topics} | {it: it for it in topics}
        self._follows_threads, self._banding = settings.threads.follow, Banding(settings)
        self._id_paths = tuple(map(path_steps, settings.threads.id))
        self._finds_repeats = settings.repeats.action is not None
        if self._finds_repeats:
            sketches([], characters)  # compiles the kernel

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
        for index, entry in enumerate(entries):
            if (before := self.memory.by_digest.get(entry.digest)) and before.id == entry.id:
                is_new[index], entry.repeat_of = False, before.repeat_of
        if self._follows_threads:
            self._follow(batch, entries, is_new, overrule)
        self._remember(batch, entries, is_new)

    def _entries(self, batch: _Batch) -> list[Remembered]:
        ids = [it.id for it in batch.decisions]
        digests = list(map(google_crc32c.value, batch.items))
        for index in [index for index, it in enumerate(ids) if len(it) == _CONTENT_ID]:
            if _has_no_id(batch, index):  # then only its source tells it from an exact copy
                source = batch.envelopes[index].source.encode(errors="replace")
                digests[index] = crc32(source, digests[index])
        topics = [it.topics for it in batch.decisions] if self._follows_threads else repeat(())
        entries = list(map(Remembered, ids, digests, topics))
        if self._has_tenants:
            for entry, envelope, it in zip(entries, batch.envelopes, batch.messages, strict=True):
                entry.tenant = input_topic(envelope)
                entry.digest = crc32(entry.tenant.encode(), entry.digest)
                entry.title_digest = title_digest(it.title) if isinstance(it, Message) else 0
        return entries

    def _follow(
        self, batch: _Batch, entries: list[Remembered], is_new: list[bool], rules: Overrule | None
    ) -> None:
        """In order, since a reply may be in the same batch as what it answers."""
        memory, decisions = self.memory, batch.decisions
        all_links = thread_links(RawRecords(batch.items), self._id_paths)
        for index, (entry, links) in enumerate(zip(entries, all_links, strict=True)):
            if decisions[index].error:
                continue
            if links and (given := self._of_thread(entry, links, decisions[index])):
                if given.band == "high":
                    title = cast(Message, batch.messages[index]).title
                    lower_if_automatic(given, batch.items[index], title)
                made = decisions[index] = rules(index, given) if rules else given
                if made is not given and set(_topics(made)).isdisjoint(_topics(given)):
                    made.follows = None
            # One that is replayed under a new model may go elsewhere, and its replies with it.
            if is_new[index] or _topics(entry) != _topics(memory.by_digest[entry.digest]):
                is_new[index] = True
                memory.link(entry)

    def _of_thread(self, entry: Remembered, links: Links, own: Decision) -> Decision | None:
        """The decision that its thread gives a message, if any. Notes the thread in `entry`."""
        memory, (thread_id, parents, message_id) = self.memory, links
        if message_id != entry.id:
            entry.message_id = message_id
        prefix, latest = entry.prefix, None
        if thread_id:
            entry.thread = _RECORD_THREAD + thread_id
            latest = memory.by_thread.get(prefix + entry.thread)
        elif not parents:
            return None
        for parent in parents if latest is None else ():
            earlier = memory.by_id.get(prefix + parent) or memory.by_thread.get(prefix + parent)
            if earlier:
                entry.thread = entry.thread or earlier.thread_name
                latest = memory.by_thread.get(prefix + earlier.thread_name, earlier)
                break
        entry.thread = entry.thread or parents[-1]
        if corrected := memory.corrected.get(prefix + entry.thread):
            priority = latest.topics[0].priority if latest and latest.topics else own.priority
            topics = [Assignment(it, 1.0, priority, 1.0) for it in corrected.topics]
            if latest:  # kept in case the correction is withdrawn
                entry.topics, entry.leader = latest.topics, latest.leader or latest.id
            return self._given(own, topics, "correction", corrected.message.id)
        if latest is None or _came_first(entry, latest, memory):
            return None
        if followed := self._given(own, latest.topics, "thread", latest.leader or latest.id):
            entry.topics, entry.leader = followed.topics, latest.leader or latest.id
        return followed

    def _given(
        self, own: Decision, topics: Collection[Assignment], why: DecidedBy, leader: str
    ) -> Decision | None:
        """None if the model has since lost all the topics, or has yet to learn them."""
        known = self._topics
        usable = [
            it if name == it.topic else replace(it, topic=name)
            for it in topics
            if (name := known.get(it.topic) or known.get(it.topic.casefold()))
        ]
        if not usable:
            return None
        priority, band = usable[0].priority, self._banding.band(usable[0])
        return Decision(
            own.id, "routed", usable, priority, band, why, None, None, own.words_read, own.model,
            follows=leader,
        )  # fmt: skip

    def _remember(self, batch: _Batch, entries: list[Remembered], is_new: list[bool]) -> None:
        indices = list(compress(range(len(entries)), is_new))
        new = list(compress(entries, is_new))
        rows = self._sketches(batch, new, is_new) if self._finds_repeats else None
        for at in self.memory.remember(new, rows):
            if new[at].repeat_of == new[at].id and not _has_no_id(batch, indices[at]):
                new[at].repeat_of = ""  # an edit of a message is still that message
        self.memory.seal(new, rows)
        if self._finds_repeats:
            for entry, decision in zip(entries, batch.decisions, strict=True):
                decision.repeat_of = entry.repeat_of or None

    def _sketches(self, batch: _Batch, new: list[Remembered], is_new: list[bool]) -> Hashes:
        messages = cast(list[Message], list(compress(batch.messages, is_new)))
        rows = sketches(messages, self._characters)
        times = [it.timestamp_ms for it in compress(batch.envelopes, is_new)]
        rows[:, TIME] = np.array(times, np.int64).clip(0)
        if self._has_tenants:
            rows[:, SCOPE] += np.array([crc32(it.tenant.encode()) << 1 for it in new], np.uint64)
        return rows


def _has_no_id(batch: _Batch, index: int) -> bool:
    return batch.decisions[index].id == content_id(batch.items[index])


def _topics(holder: Remembered | Decision) -> list[str]:
    return [it.topic for it in holder.topics]
