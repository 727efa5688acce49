"""Sends a reply where its thread went."""

from collections.abc import Collection, Mapping, Sequence

from msgspec.structs import replace

from router.config.settings import Settings
from router.decision import Assignment, DecidedBy, Decision
from router.pipeline.read.thread_links import Links
from router.pipeline.recent.memory import Entry, Memory, scoped
from router.pipeline.rules.priority import Banding

_RECORD_THREAD = "thread "  # keeps thread 7 apart from the message whose id is 7


class Threads:
    def __init__(self, settings: Settings, topics: Collection[str]) -> None:
        """`topics` are those that can be routed to now."""
        self._topics = {it.casefold(): it for it in topics} | {it: it for it in topics}
        self._banding = Banding(settings)

    def follow(self, entry: Entry, links: Links, own: Decision, memory: Memory) -> Decision | None:
        """The decision that its thread gives a message, if any. Notes the thread in `entry`."""
        thread_id, parents, message_id = links
        if message_id != entry.id:
            entry.message_id = message_id
        prefix, latest = scoped(entry.tenant, "") if entry.tenant else "", None
        if thread_id:
            entry.thread = _RECORD_THREAD + thread_id
            latest = memory.by_thread.get(prefix + entry.thread)
        elif not parents:
            return None
        if parents and latest is None:
            thread, latest = _by_parents(prefix, parents, memory)
            entry.thread = entry.thread or thread
        if corrected := memory.corrected.get(prefix + entry.thread):
            priority = latest.topics[0].priority if latest and latest.topics else own.priority
            topics = [Assignment(it, 1.0, priority, 1.0) for it in corrected.topics]
            if latest:  # for if the correction is withdrawn
                entry.topics, entry.leader = latest.topics, latest.leader or latest.id
            return self._given(own, topics, "correction", corrected.id)
        if latest is None or _is_leader(entry, latest, memory.by_digest):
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


def _by_parents(prefix: str, parents: Sequence[str], memory: Memory) -> tuple[str, Entry | None]:
    """The thread's name, and its latest remembered message."""
    for parent in parents:
        if earlier := memory.by_id.get(prefix + parent) or memory.by_thread.get(prefix + parent):
            thread = earlier.thread_name
            return thread, memory.by_thread.get(prefix + thread, earlier)
    return parents[-1], None


def _is_leader(entry: Entry, latest: Entry, by_digest: Mapping[int, Entry]) -> bool:
    """Whether it is the message that the thread follows, come again."""
    before = by_digest.get(entry.digest)
    return before is not None and not before.leader and (latest.leader or latest.id) == entry.id
