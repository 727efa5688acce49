"""The configured cluster: connecting to it, finding and creating topics, and checking rights."""

import asyncio
import re
import ssl
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any

import structlog
from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider
from prometheus_client import Counter

from router.config.security import tls_context
from router.connectors.kafka.client import admin, protocol
from router.connectors.kafka.client.cluster import Address, Cluster, Connection, Quota, no_leader
from router.connectors.kafka.client.fetching import offsets_at, partitions_of
from router.connectors.kafka.client.group import committed, transactional_id
from router.connectors.kafka.settings import STILL_UNROUTED, Kafka, Sasl, Settings, bare_table
from router.errors import RouterError, TransientError

log = structlog.get_logger()

Names = Collection[str]  # of topics

HEADROOM = 64 * 1024  # for the router's headers
_COMPACTED_SEGMENT_BYTES = 50 << 20  # the least that Confluent Cloud takes
_THROTTLED = Counter(
    "router_kafka_throttled_seconds", "Time that brokers asked for, to keep to a quota", ["group"]
)


def open_cluster(kafka: Kafka) -> Cluster:
    """Nothing connects until the first request. Each connection reads the secrets afresh."""
    bootstrap = [Address(*server) for server in kafka.servers]
    quota = Quota(on_pause=_THROTTLED.labels(kafka.group_id).inc)
    return Cluster(bootstrap, partial(_connect, kafka), quota, kafka.timeout_ms / 1000)


async def _connect(kafka: Kafka, address: Address) -> Connection:
    """A RouterError names the key and the file, and never the secret."""
    connection = Connection(
        address,
        client_id="skim-router",
        security_protocol=("SASL_" if kafka.sasl else "") + ("SSL" if kafka.tls else "PLAINTEXT"),
        ssl_context=tls_context(kafka.tls, "kafka.tls") if kafka.tls else None,
        sasl_mechanism=kafka.sasl and kafka.sasl.mechanism,
        **(await _sasl_options(kafka.sasl) if kafka.sasl else {}),
    )
    try:
        await connection.connect()
    except (errors.KafkaError, OSError) as error:
        if refusal := _refusal(error, kafka):
            raise RouterError(f"kafka: {address} {refusal}") from None
        raise
    return connection


async def _sasl_options(sasl: Sasl) -> dict[str, Any]:
    if sasl.mechanism != "OAUTHBEARER":
        password = sasl.read_password("kafka.sasl")
        return {"sasl_plain_username": sasl.username, "sasl_plain_password": password}
    token = await asyncio.to_thread(sasl.read_token, "kafka.sasl")
    return {"sasl_oauth_token_provider": _Token(token, sasl.extensions)}


class _Token(AbstractTokenProvider):  # type: ignore[misc]  # aiokafka is untyped
    def __init__(self, token: str, extensions: dict[str, str]) -> None:
        self._token, self._extensions = token, extensions

    async def token(self) -> str:
        return self._token

    def extensions(self) -> dict[str, str]:
        return self._extensions


def _refusal(error: BaseException, kafka: Kafka) -> str | None:
    error = error.__cause__ or error
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"has a certificate that is not trusted: {error.verify_message}; see kafka.tls"
    if isinstance(error, ssl.SSLError) and "CERTIFICATE" in (error.reason or ""):
        return "wants a client certificate that it trusts; see kafka.tls.certificate_file"
    if kafka.sasl is None:
        return None
    if isinstance(error, errors.SaslAuthenticationFailed):
        secret = f"password of {kafka.sasl.username}" if kafka.sasl.username else "token"
        return f"refused the {secret}: authentication by {kafka.sasl.mechanism} failed"
    if isinstance(error, errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError):
        return f"does not offer authentication by {kafka.sasl.mechanism}; see kafka.sasl"
    return None


async def require_transactions(cluster: Cluster) -> None:
    """They are safe only with KIP-447."""
    if not await cluster.offers(protocol.FencedTxnOffsetCommit, protocol.StableOffsetFetch):
        raise RouterError(
            "kafka: exactly_once needs Kafka 2.5 or later; "
            "upgrade the brokers, or set kafka.delivery to at_least_once"
        )


async def find_inputs(cluster: Cluster, settings: Settings, outputs: Names) -> dict[str, int]:
    """Those that exist, with their number of partitions. A pattern never takes in an output."""
    if not settings.input.is_kafka:
        return {}
    found = await cluster.retry(lambda: cluster.topics(settings.input.topics or None))
    if settings.input.topics:
        return found
    matched = [topic for topic in found if settings.input.consumes(topic)]
    of_tenants = bare_table(settings).tenant_outputs(matched)
    return {
        topic: found[topic]
        for topic in matched
        if not any(
            it in outputs or of_tenants.fullmatch(it)
            for it in (topic, topic.removesuffix(STILL_UNROUTED))
        )
    }


async def ensure_outputs(
    cluster: Cluster, settings: Settings, topics: Names, *, compacted: bool = False
) -> dict[str, int]:
    """Create what is missing, and return the number of partitions of each.

    A `compacted` topic is made with one partition, and keeps the last record of each key.
    """
    found = await cluster.retry(lambda: cluster.topics(topics))
    if not (missing := sorted(set(topics) - found.keys())):
        return found
    if refusals := await _create(cluster, settings, missing, compacted=compacted):
        raise RouterError("\n".join(f"kafka: {refusal}" for refusal in refusals))
    log.info("created topics", topics=missing)

    async def await_metadata() -> dict[str, int]:
        found = await cluster.topics(topics)
        if unseen := set(topics) - found.keys():
            raise protocol.NotYetError(f"the new topic {min(unseen)} has not appeared")
        return found

    return await cluster.retry(await_metadata)


async def _create(
    cluster: Cluster, settings: Settings, topics: list[str], compacted: bool, pretend: bool = False
) -> list[str]:
    """Returns one line for each reason that topics were refused."""
    wishes = settings.kafka.new_topics
    partitions = 1 if compacted else wishes.partitions or admin.BROKERS_CHOICE
    shape = partitions, wishes.replication or admin.BROKERS_CHOICE
    table = bare_table(settings)
    pieces = settings.output.dead_letter.split("{input_topic}")
    is_dead_letter = re.compile(".+".join(re.escape(table.fill(it)) for it in pieces)).fullmatch
    for_ever = {"retention.ms": "-1", "retention.bytes": "-1"}
    refused = dict.fromkeys(topics, "")
    for config in await _configs(cluster, settings, topics, compacted=compacted):
        if (cause := next(iter(refused.values()))) and not pretend:
            log.warning("trying other topic settings", topics=list(refused), cause=cause)
        configs = {it: config | for_ever if is_dead_letter(it) else config for it in refused}
        if not (refused := await admin.create_topics(cluster, configs, shape, pretend=pretend)):
            break
    return [
        f"may not create {', '.join(it for it in topics if refused.get(it) == why)}: {why}"
        for why in dict.fromkeys(refused.values())
    ]


async def _configs(
    cluster: Cluster, settings: Settings, outputs: Names, *, compacted: bool
) -> list[dict[str, str]]:
    """The best first. A managed cluster may cap a size, or not let it be set at all."""
    limits = [settings.kafka.new_topics.max_message_bytes]
    if limits == [None] and settings.input.is_kafka:
        inputs = settings.input.topics or await find_inputs(cluster, settings, outputs)
        limit = await admin.size_limit(cluster, inputs) or admin.DEFAULT_LIMIT
        limits = [min(limit + HEADROOM, 2**31 - 1), limit, None]
    # The newest file of a log is never compacted, and a reader must get through it.
    segments = [_COMPACTED_SEGMENT_BYTES, None] if compacted else [None]
    # A broker that compacts by default would keep only the last message of each key.
    policy = "compact" if compacted else "delete"
    keys = "cleanup.policy", admin.SIZE_LIMIT, "segment.bytes"
    return [
        {key: str(value) for key, value in zip(keys, values, strict=True) if value}
        for values in product([policy], limits, segments)
    ]


@dataclass
class Probe:
    """What `router check --connect` finds that a daemon would meet. It changes nothing."""

    lines: list[str] = field(default_factory=list)
    ok: bool = True

    def note(self, line: str) -> None:
        self.lines.append(line)

    def fault(self, line: str) -> None:
        self.lines.append(line)
        self.ok = False


async def probe(settings: Settings, destinations: Names, memory: str = "") -> Probe:
    """`memory` is the memory topic, if one is needed."""
    found, cluster = Probe(), open_cluster(settings.kafka)
    try:
        await cluster.topics([])
        found.note(f"kafka: connected to {settings.kafka.bootstrap_servers}")
        if not await cluster.offers(protocol.Metadata, protocol.DescribeGroups):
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


async def _inputs(found: Probe, cluster: Cluster, settings: Settings, outputs: Names) -> None:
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
    starts = await committed(cluster, group, partitions)
    positions = {partition: start.position.offset for partition, start in starts.items()}
    positions = positions or await offsets_at(cluster, partitions, settings.input.start)
    ends = await offsets_at(cluster, partitions, "latest")
    waiting = dict.fromkeys(counts, 0)
    for partition, end in ends.items():
        position = max(firsts[partition], positions.get(partition, 0))
        waiting[partition.topic] += max(0, end - position)
    for topic in readable:
        found.note(f"input {topic}: partitions {counts[topic]}, backlog {waiting[topic]}")
    if settings.kafka.delivery == "exactly_once":
        await require_transactions(cluster)
        for name in (transactional_id(group, partition) for partition in partitions):
            if not await admin.knows_transaction(cluster, name):
                found.fault(f"transactional id {name}: needs Write")


async def _outputs(found: Probe, cluster: Cluster, settings: Settings, destinations: Names) -> None:
    allowed = await admin.rights_on_topics(cluster, destinations)
    closed = sorted(topic for topic in allowed if not allowed[topic] & admin.WRITE)
    found.note(f"outputs: {len(allowed) - len(closed)} of {len(destinations)} are ready")
    if closed:
        found.fault(f"outputs that need Write: {', '.join(closed)}")
    if missing := sorted(set(destinations) - allowed.keys()):
        refusals = await _create(cluster, settings, missing, compacted=False, pretend=True)
        verdict = "" if refusals else ", which the daemon will create"
        found.note(f"missing outputs{verdict}: {', '.join(missing)}")
        for refusal in refusals:
            found.fault(f"outputs: {refusal}")


async def _memory(found: Probe, cluster: Cluster, settings: Settings, topic: str) -> None:
    needed = admin.READ | admin.WRITE
    if (allowed := (await admin.rights_on_topics(cluster, [topic])).get(topic)) is None:
        for refusal in await _create(cluster, settings, [topic], pretend=True, compacted=True):
            found.fault(f"memory: {refusal}")
    elif allowed & needed != needed:
        found.fault(f"memory topic {topic}: needs Read and Write")
