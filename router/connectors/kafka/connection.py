"""One connection to one broker, or the reason that there is none."""

import os
import ssl
from typing import Any, NamedTuple

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection, OAuthAuthenticator
from aiokafka.util import wait_for

from router.connectors.kafka.errors import UnreachableError
from router.connectors.kafka.requests import Produce
from router.connectors.kafka.security import client_options
from router.connectors.kafka.settings import Kafka
from router.errors import RouterError

HUNG_UP = "it closed the connection; if that goes on, compare kafka.tls and kafka.sasl with it"
_IDLE_MS = 180_000  # under the time after which cloud load balancers drop a quiet connection


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Connection(AIOKafkaConnection):  # type: ignore[misc]  # aiokafka is untyped
    def authenticator_oauth(self) -> OAuthAuthenticator:
        return _OAuth(sasl_oauth_token_provider=self._sasl_oauth_token_provider)

    def send(self, request: Any, expect_response: bool = True) -> Any:
        """As aiokafka's, except that records are copied once on their way, and not four times."""
        if not isinstance(request, Produce):
            return super().send(request, expect_response)
        if self._writer is None:
            raise errors.KafkaConnectionError
        number = self._next_correlation_id()
        header = request.build_request_header(correlation_id=number, client_id=self._client_id)
        parts = [header.encode(), *request.parts()]
        self._writer.write(memoryview(b"".join([sum(map(len, parts)).to_bytes(4), *parts])))
        answer = self._loop.create_future()
        self._requests.append((number, request, answer))
        return wait_for(answer, self._request_timeout)


class _OAuth(OAuthAuthenticator):  # type: ignore[misc]  # aiokafka is untyped
    """A broker answers a bad token with a challenge, which aiokafka takes for success."""

    async def step(self, payload: bytes | None) -> Any:
        if payload:
            raise errors.SaslAuthenticationFailed
        return await super().step(payload)


async def connect(address: Address, kafka: Kafka) -> Connection:
    """Raises UnreachableError, or a RouterError if waiting will not help."""
    connection = Connection(
        *address, request_timeout_ms=kafka.timeout_ms, max_idle_ms=_IDLE_MS, **client_options(kafka)
    )
    try:
        await connection.connect()
    except (errors.KafkaError, OSError) as error:
        if refusal := _refusal(error, kafka):
            raise RouterError(f"kafka: {address} {refusal}") from None
        raise UnreachableError(f"cannot reach Kafka at {address}: {_cause(error)}") from None
    return connection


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


def _cause(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "no answer"
    if isinstance(error, errors.KafkaError | ssl.SSLError | ConnectionResetError):
        return HUNG_UP
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return str(error)
