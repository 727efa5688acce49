"""Connections to brokers: which one to ask, and when to ask again. Every request goes here.

A broker answers a connection's requests in turn. Each request has a connection to itself, so a
commit never waits behind a fetch or a slow write. Only this module overrides aiokafka's methods.
"""

import asyncio
import logging
import math
import os
import ssl
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Literal, NamedTuple, TypeVar, cast

import structlog
from aiokafka import TopicPartition, errors
from aiokafka.conn import AIOKafkaConnection, OAuthAuthenticator
from aiokafka.protocol.admin import ApiVersionRequest
from aiokafka.protocol.coordination import FindCoordinatorRequest

from router.connectors.kafka.client import protocol
from router.connectors.kafka.client.protocol import NotYetError, UnreachableError, check
from router.errors import RouterError, TransientError
from router.retrying import Backoff

log = structlog.get_logger()
# It logs dozens of errors a second during an outage, which is reported here once.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)

Result = TypeVar("Result")
Role = Literal["group", "transaction"]

_PING_SECONDS = 1.0
_HEAD_START_SECONDS = 0.5
_MISSING = errors.UnknownTopicOrPartitionError.errno
_FORBIDDEN = errors.TopicAuthorizationFailedError.errno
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
        if lifetime_ms := getattr(response, "session_lifetime_ms", 0):  # in SASL's answer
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
        self._pauses: dict[int, dict[Address, float]] = defaultdict(dict)  # when each ends
        self._logged_at = -math.inf
        self.paused_until = -math.inf  # the end of the longest

    def throttle(self, broker: Address, api_key: int, seconds: float) -> None:
        now = time.monotonic()
        self._pauses[api_key][broker] = end = now + seconds
        self._on_pause(max(0, end - max(now, self.paused_until)))
        self.paused_until = max(self.paused_until, end)
        if now - self._logged_at > _LOG_EVERY_SECONDS:
            self._logged_at = now
            log.warning("a quota is slowing the router", broker=str(broker), seconds=seconds)

    async def wait(self, api_key: int, broker: Address | None = None) -> None:
        """Until this broker, or else every broker, takes that kind of request again."""
        ends = [end for at, end in self._pauses[api_key].items() if broker in (at, None)]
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
            api = protocol.api_name(request) if connected else "SASL"
            return protocol.MissingApiError(
                f"kafka: {broker} does not offer the {api} API in a version that the router can use"
            )
        if not isinstance(error, errors.KafkaError | OSError):
            return error
        self._close_idle(broker)  # they have probably met the same fault
        failure = f"cannot reach Kafka at {broker}: {self._cause(error)}"
        hung_up = connected and not isinstance(error, TimeoutError)
        return protocol.HungUpError(failure) if hung_up else UnreachableError(failure)

    def _cause(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return "no answer"
        if isinstance(error, errors.KafkaError | ssl.SSLError | ConnectionResetError):
            hint = "; if that goes on, check whether it wants TLS or SASL"
            return "it closed the connection" + ("" if self.has_connected else hint)
        if isinstance(error, ConnectionError) and error.errno:
            return os.strerror(error.errno)
        return str(error)


class _Leadership(NamedTuple):
    leader: Address | None = None
    epoch: int = -1
    topic_id: bytes = b""


class Cluster:
    def __init__(
        self, bootstrap: Sequence[Address], connect: Connect, quota: Quota, timeout: float
    ) -> None:
        """`timeout` is the seconds that one exchange may take, retries included."""
        self.quota, self.timeout = quota, timeout
        self.reachable = False
        self.id = ""
        self.controller: Address | None = None
        self._pool = Pool(connect, quota)
        self._bootstrap, self._connect = bootstrap, connect
        self._brokers: list[Address] = []  # those that the cluster last said were alive
        self._preferred = self._bootstrap[0]
        self._leaders: dict[str, dict[int, _Leadership]] = {}
        self._fresh_topics: set[str] = set()  # nothing has failed since their leaders were read
        self._coordinators: dict[tuple[Role, str], Address] = {}
        self._pinging: asyncio.Task[None] | None = None

    def twin(self) -> "Cluster":
        """With connections of its own, for another thread."""
        known = [self._preferred, *self._brokers, *self._bootstrap]
        twin = Cluster(known, self._connect, Quota(on_pause=lambda _: None), self.timeout)
        twin._pool.has_connected = self._pool.has_connected
        return twin

    async def ask(self, broker: Address, request: Any, *, held_for: float = 0) -> Any:
        """`held_for` is how long the broker may hold the request on purpose."""
        response = await self._pool.ask(broker, request, self.timeout + held_for)
        self.reachable = True
        return response

    async def ask_any(self, request: Any) -> Any:
        """Ask the broker that last answered, then the other known ones, then the bootstrap list."""

        async def ask(broker: Address) -> tuple[Address, Any]:
            return broker, await self._pool.ask(broker, request, self.timeout / 2)

        candidates = dict.fromkeys([self._preferred, *self._brokers, *self._bootstrap])
        try:
            self._preferred, response = await _first_answer(map(ask, candidates))
        except UnreachableError:
            self.reachable = False
            raise
        self.reachable = True
        return response

    async def ask_coordinator(
        self, role: Role, name: str, request: Any, *, held_for: float = 0
    ) -> Any:
        if (broker := self._coordinators.get((role, name))) is None:
            found = await self.ask_any(FindCoordinatorRequest(name, int(role == "transaction")))
            check(found.error_code, f"find the coordinator of the {role} {name}")
            broker = self._coordinators[role, name] = Address(found.host, found.port)
        return await self.ask(broker, request, held_for=held_for)

    async def retry(
        self, step: Callable[[], Awaitable[Result]], *, through_outage: bool = False
    ) -> Result:
        """Repeat `step` while the cluster says "not yet", but no longer than the timeout."""
        retriable = (NotYetError, UnreachableError) if through_outage else (NotYetError,)
        deadline, backoff = time.monotonic() + self.timeout, Backoff(0.002, 0.5)
        while True:
            try:
                return await step()
            except TransientError as error:
                if not isinstance(error, protocol.BusyError):
                    self.invalidate_metadata()
                if not isinstance(error, retriable):
                    raise
                if time.monotonic() > deadline:
                    self._prefer_another()
                    raise
            await asyncio.sleep(backoff.failed())

    async def offers(self, *requests: Any) -> bool:
        response = await self.ask_any(ApiVersionRequest())
        versions = {key: (lowest, highest) for key, lowest, highest in response.api_versions}
        return all(protocol.offers(versions, request) for request in requests)

    async def topics(self, names: Collection[str] | None = None) -> dict[str, int]:
        """The number of partitions of those that exist. Asking never creates one."""
        metadata = await self.ask_any(protocol.metadata_request(names))
        brokers = {node: Address(host, port) for node, host, port, *_ in metadata.brokers}
        self.id, self.controller = metadata.cluster_id, brokers.get(metadata.controller_id)
        if alive := list(brokers.values()):  # a broker that is starting knows of none
            for broker in set(self._brokers) - set(alive):
                self._pool.give_up_on(broker)
                self.invalidate_metadata()
            self._brokers = alive
        if hidden := sorted(topic for code, topic, *_ in metadata.topics if code == _FORBIDDEN):
            check(_FORBIDDEN, f"describe or create {', '.join(hidden)}")
        counts = {}
        for code, topic, *rest in metadata.topics:
            topic_id = rest.pop(0) if metadata.API_VERSION == protocol.Metadata.API_VERSION else b""
            is_internal, partitions = rest[:2]
            self._leaders.pop(topic, None)
            if code != _MISSING and not is_internal:
                check(code, f"describe the topic {topic}")
                self._leaders[topic] = {
                    n: _Leadership(brokers.get(leader), epoch if topic_id else -1, topic_id)
                    for _, n, leader, epoch, *_ in partitions
                }
                self._fresh_topics.add(topic)
                counts[topic] = len(partitions)
        return counts

    def leader(self, partition: TopicPartition) -> Address | None:
        """As last heard."""
        return self._leadership(partition).leader

    def position(self, partition: TopicPartition, offset: int) -> protocol.Position:
        """In the partition's log as last heard of. Kafka before 2.8 tells no epoch or id here."""
        return protocol.Position(offset, *self._leadership(partition)[1:])

    async def by_leader(
        self, partitions: Collection[TopicPartition]
    ) -> dict[Address | None, list[TopicPartition]]:
        """Those that are missing or have no leader are under None."""
        if doubtful := {partition.topic for partition in partitions} - self._fresh_topics:
            await self.topics(doubtful)
        led: dict[Address | None, list[TopicPartition]] = {}
        for partition in partitions:
            led.setdefault(self.leader(partition), []).append(partition)
        self._fresh_topics -= {partition.topic for partition in led.get(None, ())}
        return led

    def invalidate_metadata(self) -> None:
        """Look leaders and coordinators up again before they are next used."""
        self._fresh_topics.clear()
        self._coordinators.clear()

    def watch(self, *, quietly: bool = False) -> None:
        """Keep `reachable` true, and notice a broker that the cluster has given up."""
        self._pinging = self._pinging or asyncio.create_task(self._keep_pinging(quietly))

    async def close(self) -> None:
        pinging, self._pinging = self._pinging, None
        await cancel(pinging)
        self._pool.close()

    def _leadership(self, partition: TopicPartition) -> _Leadership:
        return self._leaders.get(partition.topic, {}).get(partition.partition, _Leadership())

    def _prefer_another(self) -> None:
        """A broker that is cut off from the controller goes on answering with old facts."""
        if self._brokers:
            at = self._brokers.index(self._preferred) if self._preferred in self._brokers else -1
            self._preferred = self._brokers[(at + 1) % len(self._brokers)]

    async def _keep_pinging(self, quietly: bool) -> None:
        answered = True
        while True:
            await asyncio.sleep(_PING_SECONDS)
            try:
                await self.topics([])
            except (TransientError, RouterError) as error:
                self.reachable = False
                if answered and not quietly:
                    log.warning("kafka is unreachable", cause=str(error))
            else:
                if not (answered or quietly):
                    log.info("kafka is reachable again")
            answered = self.reachable


def no_leader(partitions: Iterable[TopicPartition]) -> NotYetError:
    topic, number = min(partitions)
    return NotYetError(f"{topic}/{number} is missing or has no leader")


async def together(steps: Iterable[Awaitable[Result]]) -> list[Result]:
    """Run them at once. A failure is raised only when none is running any more."""
    listed = list(steps)
    if len(listed) == 1:  # a task would add two turns of the event loop to the latency
        return [await listed[0]]
    results = await asyncio.gather(*listed, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return cast(list[Result], results)


async def _first_answer(attempts: Iterable[Coroutine[Any, Any, Result]]) -> Result:
    """Start each attempt when the one before is slow or cannot reach its broker."""
    waiting, started = iter(attempts), list[asyncio.Task[Result]]()
    running: set[asyncio.Task[Result]] = set()
    try:
        while (attempt := next(waiting, None)) or running:
            if attempt:
                started.append(asyncio.create_task(attempt))
                running.add(started[-1])
            done, running = await asyncio.wait(
                running, timeout=_HEAD_START_SECONDS, return_when=asyncio.FIRST_COMPLETED
            )
            for task in done:
                if not isinstance(task.exception(), UnreachableError):
                    return task.result()
        return started[0].result()  # raises
    finally:
        await cancel(*started)


async def in_own_thread(work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Run it on an event loop of its own. Cancelling this call cancels it there too."""
    running = Future[None]()

    async def run() -> None:
        task, stopped = asyncio.create_task(work()), asyncio.wrap_future(running)
        await asyncio.wait([task, stopped], return_when=asyncio.FIRST_COMPLETED)
        stopped.cancel()
        if task.done():
            task.result()

    thread = ThreadPoolExecutor(1)
    try:
        await asyncio.wrap_future(thread.submit(asyncio.run, run()))
    finally:
        running.cancel()
        thread.shutdown(wait=False)


async def cancel(*tasks: asyncio.Task[Any] | None) -> None:
    """Return when they have ended, however that was."""
    given = [task for task in tasks if task]
    for task in given:
        task.cancel()
    await asyncio.gather(*given, return_exceptions=True)
