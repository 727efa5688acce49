"""Connections to brokers, with one request at a time over each."""

import asyncio
import contextlib
import logging
import math
import os
import ssl
import time
from collections import defaultdict
from typing import Any, NamedTuple

import structlog
from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider
from aiokafka.conn import AIOKafkaConnection, OAuthAuthenticator
from aiokafka.protocol.admin import SaslAuthenticateRequest

from router.config.security import secret, tls_context
from router.connectors.kafka import metrics
from router.connectors.kafka.client.errors import HungUpError, MissingApiError, UnreachableError
from router.connectors.kafka.client.protocol import api_name
from router.connectors.kafka.settings import Kafka, Sasl
from router.errors import RouterError

# TLS and SASL settings as aiokafka takes them. Files are read afresh, so secrets can rotate.


def client_options(kafka: Kafka) -> dict[str, Any]:
    """Raises a RouterError that names the key and the file, and never the secret."""
    protocol = ("SASL_" if kafka.sasl else "") + ("SSL" if kafka.tls else "PLAINTEXT")
    return {
        "client_id": "skim-router",
        "security_protocol": protocol,
        "ssl_context": tls_context(kafka.tls, "kafka.tls") if kafka.tls else None,
        **(_sasl_options(kafka.sasl) if kafka.sasl else {}),
    }


def _sasl_options(sasl: Sasl) -> dict[str, Any]:
    if sasl.mechanism == "OAUTHBEARER":
        return {"sasl_mechanism": sasl.mechanism, "sasl_oauth_token_provider": _Token(sasl)}
    return {
        "sasl_mechanism": sasl.mechanism,
        "sasl_plain_username": sasl.username,
        "sasl_plain_password": secret(
            sasl.password, sasl.password_file, "kafka.sasl.password_file"
        ),
    }


class _Token(AbstractTokenProvider):  # type: ignore[misc]  # aiokafka is untyped
    def __init__(self, sasl: Sasl) -> None:
        self._sasl = sasl
        self._latest = self._read()

    async def token(self) -> str:
        # A file that is being replaced must not break a connection whose token is still good.
        with contextlib.suppress(RouterError):
            self._latest = self._read()
        return self._latest

    def extensions(self) -> dict[str, str]:
        return self._sasl.extensions

    def _read(self) -> str:
        return secret(self._sasl.token, self._sasl.token_file, "kafka.sasl.token_file").strip()


# One connection to one broker, or the reason that there is none.
#
# This is the only module that overrides aiokafka's methods. No module uses its private names.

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


log = structlog.get_logger()

_LOG_EVERY_SECONDS = 60.0


class Quota:
    """Each kind of request is paused apart, so that a quota on writing delays no heartbeat."""

    def __init__(self, group: str) -> None:
        self._group = group
        self._pauses: dict[tuple[Address, int], float] = {}  # when each ends
        self._logged_at = -math.inf
        self.paused_until = -math.inf  # the end of the longest

    def throttle(self, broker: Address, api_key: int, seconds: float) -> None:
        now = time.monotonic()
        self._pauses[broker, api_key] = end = now + seconds
        metrics.THROTTLED.labels(self._group).inc(max(0, end - max(now, self.paused_until)))
        self.paused_until = max(self.paused_until, end)
        if now - self._logged_at > _LOG_EVERY_SECONDS:
            self._logged_at = now
            log.warning("a quota is slowing the router", broker=str(broker), seconds=seconds)

    async def wait(self, api_key: int, broker: Address | None = None) -> None:
        """Until this broker, or else every broker, takes that kind of request again."""
        ends = [
            end
            for (at, key), end in self._pauses.items()
            if key == api_key and broker in (at, None)
        ]
        if (seconds := max(ends, default=0.0) - time.monotonic()) > 0:
            await asyncio.sleep(seconds)


# Connections to brokers, and one request at a time over each.
#
# A broker answers a connection's requests in turn. With a connection to itself, a heartbeat never
# waits behind a fetch or a slow write.


class Pool:
    def __init__(self, kafka: Kafka) -> None:
        self._kafka = kafka
        self.quota = Quota(kafka.group_id)
        self._idle: dict[Address, list[Connection]] = defaultdict(list)
        self._deadlines: dict[asyncio.Timeout, Address] = {}  # of the requests under way
        self._settings_work = False

    async def ask(self, broker: Address, request: Any, seconds: float) -> Any:
        """A pause that a quota imposes does not count against `seconds`."""
        await self.quota.wait(request.API_KEY, broker)
        connection = None
        try:
            async with asyncio.timeout(seconds) as deadline:
                self._deadlines[deadline] = broker
                connection = self._take_idle(broker) or await self._connect(broker)
                response = await connection.send(request)
        except BaseException as error:
            if connection:
                connection.close()  # it may be half open, and a late answer is of no use
            raise self._explained(error, broker, request, connected=bool(connection)) from None
        finally:
            del self._deadlines[deadline]
        if pause := getattr(response, "throttle_time_ms", 0) / 1000:
            connection.muted_until = time.monotonic() + pause
            self.quota.throttle(broker, request.API_KEY, pause)
        self._idle[broker].append(connection)
        self._settings_work = True
        return response

    def give_up_on(self, broker: Address) -> None:
        """Fail what waits for it now. A frozen broker would never hang up."""
        self._close_idle(broker)
        for deadline, address in self._deadlines.items():
            if address == broker and not deadline.expired():
                deadline.reschedule(0)

    def close(self) -> None:
        for broker in list(self._idle):
            self._close_idle(broker)

    def _take_idle(self, broker: Address) -> Connection | None:
        idle = self._idle[broker]
        for connection in idle[::-1]:  # the latest first, so that spare ones time out
            if not connection.is_usable:
                idle.remove(connection)
                connection.close()
            elif connection.muted_until <= time.monotonic():
                idle.remove(connection)
                return connection
        return None

    def _close_idle(self, broker: Address) -> None:
        for connection in self._idle.pop(broker, ()):
            connection.close()

    async def _connect(self, broker: Address) -> Connection:
        try:
            return await connect(broker, self._kafka)
        except RouterError as error:
            if self._settings_work:  # the secret is probably being rotated
                raise UnreachableError(str(error)) from None
            raise

    def _explained(
        self, error: BaseException, broker: Address, request: Any, *, connected: bool
    ) -> BaseException:
        if isinstance(error, errors.IncompatibleBrokerVersion | NotImplementedError):
            api = api_name(request) if connected else "SASL"
            return MissingApiError(
                f"kafka: {broker} does not offer the {api} API in a version that the router can use"
            )
        if not isinstance(error, errors.KafkaError | OSError):
            return error
        self._close_idle(broker)  # they have probably met the same fault
        failure = unreachable(broker, error, settings_work=self._settings_work)
        hung_up = connected and not isinstance(error, TimeoutError)
        return HungUpError(*failure.args) if hung_up else failure
