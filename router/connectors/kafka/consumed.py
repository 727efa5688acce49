"""An envelope that came from Kafka."""

from typing import TYPE_CHECKING

from router.pipeline.envelope import Envelope

if TYPE_CHECKING:
    from router.connectors.kafka.producer import Producer


class Consumed(Envelope, gc=False):
    producer: "Producer | None" = None  # under exactly_once, what the sink must write with
