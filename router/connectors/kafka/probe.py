"""`router check --connect`: what a daemon would meet on the broker. It changes nothing."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from router.connectors.kafka.brokers import open_cluster
from router.connectors.kafka.client import admin
from router.connectors.kafka.client.cluster import Cluster, no_leader
from router.connectors.kafka.client.fetching import offsets_at, partitions_of
from router.connectors.kafka.client.group import committed
from router.connectors.kafka.commit import require_transactions, transactional_id
from router.connectors.kafka.settings import Settings
from router.connectors.kafka.topics import create, find_inputs
from router.errors import RouterError, TransientError


@dataclass
class Probe:
    lines: list[str] = field(default_factory=list)
    ok: bool = True

    def note(self, line: str) -> None:
        self.lines.append(line)

    def fault(self, line: str) -> None:
        self.lines.append(line)
        self.ok = False


async def probe(settings: Settings, destinations: Collection[str], memory: str = "") -> Probe:
    """`memory` is the memory topic, if one is needed."""
    found, cluster = Probe(), open_cluster(settings.kafka)
    try:
        await cluster.topics([])
        found.note(f"kafka: connected to {settings.kafka.bootstrap_servers}")
        if not await admin.tells_rights(cluster):
            found.note("kafka: this broker does not tell rights, so they are not checked")
        if settings.input.is_kafka:
            await _inputs(found, cluster, settings, destinations)
        if destinations:
            await _outputs(found, cluster, settings, destinations)
        if memory:
            await _memory(found, cluster, settings, memory)
    except (TransientError, RouterError) as error:
        found.fault(f"kafka: {str(error).removeprefix('kafka: ')}")
    finally:
        await cluster.close()
    return found


async def _inputs(
    found: Probe, cluster: Cluster, settings: Settings, outputs: Collection[str]
) -> None:
    group = settings.kafka.group_id
    names = settings.input.topics or sorted(await find_inputs(cluster, settings, outputs))
    if not names:
        found.note(f"input: no topic matches {settings.input.pattern} yet")
    allowed = await admin.rights_on_topics(cluster, names)
    readable = [topic for topic in names if allowed.get(topic, 0) & admin.READ]
    for topic in names:
        if topic not in readable:
            found.fault(f"input {topic}: {'needs Read' if topic in allowed else 'missing'}")
    if not await admin.rights_on_group(cluster, group) & admin.READ:
        found.fault(f"group {group}: needs Read")
        return
    counts = await cluster.retry(lambda: cluster.topics(readable))
    partitions = partitions_of(counts)
    if leaderless := (await cluster.by_leader(partitions)).get(None):
        found.fault(f"input {no_leader(leaderless)}")
        partitions = sorted(set(partitions) - set(leaderless))
    firsts = await offsets_at(cluster, partitions, "earliest")
    positions = {
        p: it.position.offset for p, it in (await committed(cluster, group, partitions)).items()
    }
    positions = positions or await offsets_at(cluster, partitions, settings.input.start)
    ends = await offsets_at(cluster, partitions, "latest")
    waiting = Counter[str]()
    for partition, end in ends.items():
        waiting[partition.topic] += max(
            0, end - max(firsts[partition], positions.get(partition, 0))
        )
    for topic in readable:
        found.note(f"input {topic}: partitions {counts[topic]}, backlog {waiting[topic]}")
    if settings.kafka.delivery == "exactly_once":
        await require_transactions(cluster)
        for name in (transactional_id(group, partition) for partition in partitions):
            if not await admin.knows_transaction(cluster, name):
                found.fault(f"transactional id {name}: needs Write")


async def _outputs(
    found: Probe, cluster: Cluster, settings: Settings, destinations: Collection[str]
) -> None:
    allowed = await admin.rights_on_topics(cluster, destinations)
    closed = sorted(topic for topic in allowed if not allowed[topic] & admin.WRITE)
    found.note(f"outputs: {len(allowed) - len(closed)} of {len(destinations)} are ready")
    if closed:
        found.fault(f"outputs that need Write: {', '.join(closed)}")
    if missing := sorted(set(destinations) - allowed.keys()):
        refusals = await create(cluster, settings, missing, pretend=True)
        verdict = "" if refusals else ", which the daemon will create"
        found.note(f"missing outputs{verdict}: {', '.join(missing)}")
        for refusal in refusals:
            found.fault(f"outputs: {refusal}")


async def _memory(found: Probe, cluster: Cluster, settings: Settings, topic: str) -> None:
    needed = admin.READ | admin.WRITE
    if (allowed := (await admin.rights_on_topics(cluster, [topic])).get(topic)) is None:
        for refusal in await create(cluster, settings, [topic], pretend=True, compacted=True):
            found.fault(f"memory: {refusal}")
    elif allowed & needed != needed:
        found.fault(f"memory topic {topic}: needs Read and Write")
