"""One connection to one broker, or the reason that there is none.

This is the only module that overrides aiokafka's methods. No module uses its private names.
"""

import logging
import math
import os
import ssl
import time
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection, OAuthAuthenticator
from aiokafka.protocol.admin import SaslAuthenticateRequest

from router.connectors.kafka.errors import UnreachableError
from router.connectors.kafka.security import client_options
from router.connectors.kafka.settings import Kafka
from router.errors import RouterError

_IDLE_MS = 180_000  # under the time after which cloud load balancers drop a quiet connection
_NO_TIMEOUT_MS = 86_400_000  # each request is given a deadline of its own
_USED_SHARE_OF_SESSION = 0.8


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Connection(AIOKafkaConnection):  # type: ignore[misc]  # aiokafka is untyped
    def __init__(self, address: Address, kafka: Kafka) -> None:
        options = client_options(kafka)
        super().__init__(
            *address, request_timeout_ms=_NO_TIMEOUT_MS, max_idle_ms=_IDLE_MS, **options
        )
        self.token_provider = options.get("sasl_oauth_token_provider")
        self.expires_at = math.inf
        self.muted_until = 0.0  # a broker that throttles reads nothing more until then

    @property
    def is_usable(self) -> bool:
        """A broker hangs up on a SASL session that has ended, so one is replaced before that."""
        return bool(self.connected()) and time.monotonic() < self.expires_at

    def authenticator_oauth(self) -> OAuthAuthenticator:
        return _OAuth(sasl_oauth_token_provider=self.token_provider)

    async def send(self, request: Any, expect_response: bool = True) -> Any:
        sent_at = time.monotonic()
        response = await super().send(request, expect_response)
        if isinstance(request, SaslAuthenticateRequest) and (
            lifetime_ms := getattr(response, "session_lifetime_ms", 0)
        ):
            self.expires_at = sent_at + _USED_SHARE_OF_SESSION * lifetime_ms / 1000
        return response


class _OAuth(OAuthAuthenticator):  # type: ignore[misc]  # aiokafka is untyped
    """A broker answers a bad token with a challenge, which aiokafka takes for success."""

    async def step(self, payload: bytes | None) -> Any:
        if payload:
            raise errors.SaslAuthenticationFailed
        return await super().step(payload)


async def connect(address: Address, kafka: Kafka) -> Connection:
    """Raises a RouterError if waiting will not help, and otherwise what aiokafka raises."""
    # It logs dozens of errors a second during an outage, which the router reports once.
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    connection = Connection(address, kafka)
    try:
        await connection.connect()
    except (errors.KafkaError, OSError) as error:
        if refusal := _refusal(error, kafka):
            raise RouterError(f"kafka: {address} {refusal}") from None
        raise
    return connection


def unreachable(address: Address, error: Exception, *, settings_work: bool) -> UnreachableError:
    """The settings are suspected only until a broker has accepted them."""
    if isinstance(error, TimeoutError):
        cause = "no answer"
    elif isinstance(error, errors.KafkaError | ssl.SSLError | ConnectionResetError):
        cause = "it closed the connection"
        if not settings_work:
            cause += "; if that goes on, compare kafka.tls and kafka.sasl with it"
    elif isinstance(error, ConnectionError) and error.errno:
        cause = os.strerror(error.errno)
    else:
        cause = str(error)
    return UnreachableError(f"cannot reach Kafka at {address}: {cause}")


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
