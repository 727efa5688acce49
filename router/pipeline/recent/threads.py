"""Sends a reply where its thread went."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from router.config.settings import Settings
from router.decision import Assignment, DecidedBy, Decision
from router.pipeline.read.thread_links import Links
from router.pipeline.recent.corrected import Corrected
from router.pipeline.recent.memory import Entry, Memory, scoped
from router.pipeline.rules.priority import Banding

_RECORD_THREAD = "thread "  # keeps thread 7 apart from the message whose id is 7


class Corrections:
    """The latest correction in each thread."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._by_thread: dict[str, Corrected] = {}

    def use(self, standing: Collection[Corrected]) -> None:
        """Oldest first. They replace those given before."""
        memory, self._by_thread = self._memory, {}
        has_tenants = any(memory.tenants)
        for it in standing:
            if not has_tenants:  # a reply can name a message that is not remembered
                self._by_thread[it.id] = it
            for tenant in memory.tenants | {""}:
                entry = memory.by_id.get(scoped(tenant, it.id))
                if entry and (not tenant or entry.title_digest == it.title_digest):
                    self._by_thread[scoped(tenant, _thread_of(entry))] = it

    def of(self, thread: str) -> Corrected | None:
        return self._by_thread.get(thread)


class Threads:
    def __init__(self, settings: Settings, topics: Collection[str]) -> None:
        """`topics` are those that can be routed to now."""
        self._topics = {it.casefold(): it for it in topics} | {it: it for it in topics}
        self._banding = Banding(settings)

    def follow(
        self, entry: Entry, links: Links, own: Decision, memory: Memory, corrections: Corrections
    ) -> Decision | None:
        """The decision that its thread gives a message, if any. Notes the thread in `entry`."""
        entry.thread, latest = _find_thread(entry.tenant, links, memory)
        if corrected := corrections.of(scoped(entry.tenant, entry.thread)):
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


def _find_thread(tenant: str, links: Links, memory: Memory) -> tuple[str, Entry | None]:
    """Its name, and its latest remembered message. A mail thread is named after its first mail."""
    stated = _RECORD_THREAD + links.thread_id if links.thread_id else ""
    if stated and (latest := memory.by_thread.get(scoped(tenant, stated))):
        return stated, latest
    for parent in links.parents:
        name = scoped(tenant, parent)
        if earlier := memory.by_id.get(name) or memory.by_thread.get(name):
            thread = _thread_of(earlier)
            return stated or thread, memory.by_thread.get(scoped(tenant, thread), earlier)
    return stated or links.parents[-1], None


def _thread_of(entry: Entry) -> str:
    return entry.thread or entry.message_id or entry.id


def _is_leader(entry: Entry, latest: Entry, by_digest: Mapping[int, Entry]) -> bool:
    """Whether it is the message that the thread follows, come again."""
    before = by_digest.get(entry.digest)
    return before is not None and not before.leader and (latest.leader or latest.id) == entry.id
