"""What only the Kafka source and sink can count."""

from prometheus_client import Counter, Gauge

TOMBSTONES = Counter("router_kafka_tombstones", "Records with no value, passed over", ["group"])
OFFSET_RESETS = Counter(
    "router_kafka_offset_resets", "Times that the group's offset was no longer in a log", ["group"]
)
REJOINS = Counter(
    "router_kafka_rejoins", "Times that the group was joined after a failure", ["group"]
)
BLOCKED_PARTITIONS = Gauge(
    "router_kafka_blocked_partitions", "Partitions paused at a damaged batch", ["group"]
)
SPOOLED = Counter(
    "router_kafka_spooled", "Messages that a topic refused, now in the spool", ["group", "reason"]
)
THROTTLED = Counter(
    "router_kafka_throttled_seconds", "Time that brokers asked for, to keep to a quota", ["group"]
)


def declare_source(group: str) -> None:
    """A series that starts at zero lets an alert see its first increase."""
    for metric in TOMBSTONES, OFFSET_RESETS, REJOINS, BLOCKED_PARTITIONS, THROTTLED:
        metric.labels(group)


def declare_sink(group: str) -> None:
    THROTTLED.labels(group)
    for reason in "too_large", "rejected":
        SPOOLED.labels(group, reason)
