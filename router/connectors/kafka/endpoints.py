"""The Kafka source and sink that a configuration asks for."""

import logging

from router.connectors.kafka.settings import Settings
from router.connectors.kafka.sink import KafkaSink
from router.connectors.kafka.source import KafkaSource
from router.errors import RouterError


def open_kafka(
    settings: Settings, *, once: bool, as_source: bool, as_sink: bool
) -> tuple[KafkaSource | None, KafkaSink | None]:
    """Nothing connects until `prepare` and `start`."""
    quieten_aiokafka()
    transactional = settings.kafka.delivery == "exactly_once"
    if transactional and not (as_source and as_sink):
        raise RouterError("kafka.delivery: exactly_once needs Kafka as both input and output")
    sink = KafkaSink(settings, transactional=transactional) if as_sink else None
    outputs = sink.destinations if sink else ()
    return KafkaSource(settings, once=once, outputs=outputs) if as_source else None, sink


def quieten_aiokafka() -> None:
    """It logs dozens of errors a second during an outage, which the source reports once."""
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
