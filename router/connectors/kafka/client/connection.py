"""Connections to brokers, with one request at a time over each.

A broker answers a connection's requests in turn. With a connection to itself, a commit never waits
behind a fetch or a slow write. This is the only module that overrides aiokafka's methods.
"""

import asyncio
import logging
import math
import os
import ssl
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

import structlog
from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection, OAuthAuthenticator
from aiokafka.protocol.admin import SaslAuthenticateRequest

from router.connectors.kafka.client.errors import HungUpError, MissingApiError, UnreachableError
from router.connectors.kafka.client.protocol import api_name
from router.errors import RouterError

log = structlog.get_logger()
# It logs dozens of errors a second during an outage, which is reported here once.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)

_LOG_EVERY_SECONDS = 60.0
_IDLE_MS = 180_000  # under the time after which cloud load balancers drop a quiet connection
_NO_TIMEOUT_MS = 86_400_000  # each request is given a deadline of its own
_USED_SHARE_OF_SESSION = 0.8


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


class Connection(AIOKafkaConnection):  # type: ignore[misc]  # aiokafka is untyped
    def __init__(self, address: Address, **options: Any) -> None:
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


# It raises a RouterError if waiting will not help, and otherwise what aiokafka raises.
Connect = Callable[[Address], Awaitable[Connection]]


class Quota:
    """Each kind of request is paused apart, so that a quota on writing delays no heartbeat."""

    def __init__(self, on_pause: Callable[[float], None]) -> None:
        self._on_pause = on_pause
        self._pauses: dict[tuple[Address, int], float] = {}  # when each ends
        self._logged_at = -math.inf
        self.paused_until = -math.inf  # the end of the longest

    def throttle(self, broker: Address, api_key: int, seconds: float) -> None:
        now = time.monotonic()
        self._pauses[broker, api_key] = end = now + seconds
        self._on_pause(max(0, end - max(now, self.paused_until)))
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


class Pool:
    def __init__(self, connect: Connect, quota: Quota) -> None:
        self._open, self._quota = connect, quota
        self._idle: dict[Address, list[Connection]] = defaultdict(list)
        self._deadlines: dict[asyncio.Timeout, Address] = {}  # of the requests under way
        self.has_connected = False

    async def ask(self, broker: Address, request: Any, seconds: float) -> Any:
        """A pause that a quota imposes does not count against `seconds`."""
        await self._quota.wait(request.API_KEY, broker)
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
            self._quota.throttle(broker, request.API_KEY, pause)
        self._idle[broker].append(connection)
        self.has_connected = True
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
            return await self._open(broker)
        except RouterError as error:
            if self.has_connected:  # the secret is probably being rotated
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
        failure = f"cannot reach Kafka at {broker}: {self._cause(error)}"
        hung_up = connected and not isinstance(error, TimeoutError)
        return HungUpError(failure) if hung_up else UnreachableError(failure)

    def _cause(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return "no answer"
        if isinstance(error, errors.KafkaError | ssl.SSLError | ConnectionResetError):
            hint = "; if that goes on, check whether it wants TLS or SASL"
            return "it closed the connection" + ("" if self.has_connected else hint)
        if isinstance(error, ConnectionError) and error.errno:
            return os.strerror(error.errno)
        return str(error)
