"""How to reach Kafka."""

import re
from typing import Annotated, Literal, Self

from anyascii import anyascii
from pydantic import AfterValidator, Field, field_validator, model_validator

from router.config import endpoints, settings
from router.config.section import Section
from router.config.security import PASSWORD_KEYS, TOKEN_KEYS, Credentials, Tls
from router.pipeline.route.table import Addressing, Naming, RoutingTable, with_hash

# How a label is spelled as a Kafka topic. Users depend on every spelling here.

STILL_UNROUTED = ".replay"  # ends the name of the topic that holds what a replay left unrouted
_TOPIC_BYTES = 249
_TOPIC = re.compile(r"[A-Za-z0-9._-]+")


def is_topic_name(name: str) -> bool:
    return bool(_TOPIC.fullmatch(name)) and name not in (".", "..") and len(name) <= _TOPIC_BYTES


def topic_name(label: str, room: int = _TOPIC_BYTES) -> str:
    plain = label.replace(" ", "-").replace("/", ".")
    if is_topic_name(plain) and len(plain) <= room:
        return plain
    return with_hash("-".join(re.findall("[A-Za-z0-9]+", anyascii(label))), label, room)


TOPICS = Naming(
    _TOPIC_BYTES,
    topic_name,
    is_topic_name,
    identity=lambda name: name.replace("_", "."),
    judge="Kafka",
    rules="a Kafka topic's name has at most 249 ASCII letters, digits, dots, dashes or underscores",
)
ILLEGAL = f"is not a legal name: {TOPICS.rules}"

_SERVER = re.compile(
    r"(?:PLAINTEXT://)?"
    r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<host>(?:[\w-]{1,63}\.)*[\w-]{1,63}\.?))"
    r"(?::(?P<port>[0-9]{1,5}))?",
    re.IGNORECASE,
)
_Name = Annotated[str, Field(min_length=1, max_length=249)]


class Sasl(Credentials):
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]
    extensions: dict[str, str] = Field(default_factory=dict)  # sent with a token

    @field_validator("mechanism", mode="before")
    @classmethod
    def _in_any_case(cls, value: object) -> object:
        return value.upper() if isinstance(value, str) else value

    @field_validator("extensions")
    @classmethod
    def _fit_the_protocol(cls, extensions: dict[str, str]) -> dict[str, str]:
        """RFC 7628 has no way to escape anything else."""
        for name, value in extensions.items():
            if not re.fullmatch("[A-Za-z]+", name) or name == "auth":
                raise ValueError("a name must be ASCII letters alone, and not auth")
            if not re.fullmatch("[ -~]+", value):
                raise ValueError(f"the value of {name} must be printable ASCII")
        return extensions

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        given = {name for name in Credentials.model_fields if getattr(self, name)}
        if self.mechanism == "OAUTHBEARER":
            if given not in TOKEN_KEYS:
                raise ValueError("OAUTHBEARER takes one of token, token_file and token_command")
        elif self.extensions:
            raise ValueError("extensions go only with OAUTHBEARER")
        elif given not in PASSWORD_KEYS:
            needs = "a username and either password or password_file"
            raise ValueError(f"{self.mechanism} takes {needs}")
        return self


class NewTopics(Section):
    """How missing outputs are created. What is absent is left to the broker."""

    partitions: Annotated[int, Field(ge=1, le=100_000)] | None = None
    replication: Annotated[int, Field(ge=1, le=1000)] | None = None
    max_message_bytes: Annotated[int, Field(ge=1024, lt=2**31)] | None = None


class Kafka(settings.Group):
    bootstrap_servers: str = "127.0.0.1:9092"
    delivery: Literal["at_least_once", "exactly_once"] = "at_least_once"
    instance_id: _Name | None = None
    session_timeout_ms: Annotated[int, Field(ge=1000, le=3_600_000)] = 10_000
    timeout_ms: Annotated[int, Field(ge=1000, le=300_000)] = 15_000
    max_request_bytes: Annotated[int, Field(ge=16_384, le=64 << 20)] = 1_000_000
    compression: Literal["none", "gzip", "snappy", "lz4", "zstd"] = "none"
    new_topics: NewTopics = NewTopics()
    tls: Tls | None = None
    sasl: Sasl | None = None

    @property
    def servers(self) -> list[tuple[str, int]]:
        return _addresses(self.bootstrap_servers)

    @field_validator("bootstrap_servers", mode="before")
    @classmethod
    def _are_addresses(cls, value: object) -> object:
        servers = ",".join(map(str, value)) if isinstance(value, list) else value
        if isinstance(servers, str):
            _addresses(servers)
        return servers

    @field_validator("tls", mode="before")
    @classmethod
    def _switch_or_section(cls, value: object) -> object:
        if value is None:  # a bare `tls:` must not mean plain text
            raise ValueError("must be true, false or a section")
        if isinstance(value, bool | str) and str(value).lower() in ("true", "false"):
            return {} if str(value).lower() == "true" else None
        return value


def _regular_expression(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error.msg}") from None
    return pattern


def _legal_topic(name: str) -> str:
    if not TOPICS.is_legal(name):
        raise ValueError(ILLEGAL)
    return name


class Input(endpoints.Input):
    pattern: Annotated[str, Field(min_length=1), AfterValidator(_regular_expression)] | None = None

    @property
    def is_kafka(self) -> bool:
        return bool(self.topics or self.pattern)

    def consumes(self, topic: str) -> bool:
        """As aiokafka does, a pattern is matched at the start of a name."""
        return topic in self.topics or bool(self.pattern and re.match(self.pattern, topic))


class Output(endpoints.Output):
    topic: endpoints.TopicTemplate = "routed.{topic}"


class Learning(settings.Learning):
    feedback_topic: Annotated[str, AfterValidator(_legal_topic)] | None = None


class Settings(settings.Settings):
    kafka: Kafka = Field(default_factory=Kafka)
    input: Input = Field(default_factory=Input)
    output: Output = Field(default_factory=Output)
    learn: Learning = Field(default_factory=Learning)


def addressing(settings: Settings) -> Addressing:
    return Addressing("topic", TOPICS, settings.output.topic, is_input=settings.input.consumes)


def bare_table(settings: Settings) -> RoutingTable:
    """For the names that depend on no model."""
    return RoutingTable(settings, (), addressing(settings))


def _addresses(servers: str) -> list[tuple[str, int]]:
    found = [_SERVER.fullmatch(server) for server in servers.replace(",", " ").split()]
    addresses = [(f["ipv6"] or f["host"], int(f["port"] or 9092)) for f in found if f]
    if not found or len(addresses) < len(found) or not all(0 < p < 65536 for _, p in addresses):
        raise ValueError("must be HOST:PORT, or several with commas between them")
    return addresses
