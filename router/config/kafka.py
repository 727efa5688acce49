"""How to reach Kafka."""

from typing import Literal

from router.config.section import Section


class Kafka(Section):
    bootstrap_servers: str = "127.0.0.1:9092"
    group_id: str = "router"
    delivery: Literal["at_least_once", "exactly_once"] = "at_least_once"
