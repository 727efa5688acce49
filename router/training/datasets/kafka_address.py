"""`kafka://HOST:PORT/TOPIC,TOPIC?header=NAME`, as DATA."""

from typing import NamedTuple, Self
from urllib.parse import parse_qsl

from pydantic import ValidationError

from router.config.mistakes import suggestion
from router.config.settings import Settings
from router.connectors.kafka.settings import Kafka
from router.errors import RouterError

_OPTIONS = "header", "field", "last"
_LAST = 50_000


class KafkaAddress(NamedTuple):
    servers: str  # empty for the configuration's
    topics: tuple[str, ...]
    header: str | None  # which holds the label; with no header or field, the Kafka topic is it
    field: str | None
    last: int  # how many of each topic's newest records are read

    @classmethod
    def parse(cls, written: str) -> Self:
        location, _, query = written.partition("://")[2].partition("?")
        servers, _, names = location.partition("/")
        if "@" in location:
            raise RouterError("a Kafka address takes no login; put kafka.sasl in --config")
        topics = tuple(dict.fromkeys(filter(None, map(str.strip, names.strip("/").split(",")))))
        if not topics:
            raise RouterError("a Kafka address names topics, as in kafka://localhost:9092/a,b")
        options = dict(parse_qsl(query, keep_blank_values=True))
        for name, value in options.items():
            if name not in _OPTIONS or not value:
                hint = "" if name in _OPTIONS else suggestion(name, _OPTIONS)
                known = ", ".join(f"{each}=" for each in _OPTIONS)
                raise RouterError(f"a Kafka address takes {known} each with a value{hint}")
        if "header" in options and "field" in options:
            raise RouterError("a Kafka address takes header= or field=, not both")
        last = options.get("last", str(_LAST))
        if not (last.isdecimal() and len(last) < 19 and int(last)):
            raise RouterError("last= in a Kafka address must be a whole number, 1 or more")
        return cls(servers, topics, options.get("header"), options.get("field"), int(last))

    def connection(self, settings: Settings) -> Kafka:
        """The configuration's TLS and login go only to the configuration's own brokers."""
        configured = settings.kafka if isinstance(settings.kafka, Kafka) else Kafka()
        if not self.servers:
            return configured
        try:
            given = Kafka(bootstrap_servers=self.servers)
        except ValidationError:
            raise RouterError(f"kafka://{self.servers} is not a list of HOST:PORT") from None
        return configured if set(given.servers) <= set(configured.servers) else given
