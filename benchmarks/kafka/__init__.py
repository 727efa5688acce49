"""The daemon beside a bare aiokafka pass-through, on a real broker."""

from benchmarks.kafka.comparison import measure

__all__ = ["measure"]
