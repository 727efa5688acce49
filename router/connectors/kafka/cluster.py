"""Single requests to the cluster, each with a deadline.

aiokafka's own clients wait out an outage inside background tasks, where nothing can bound or
stop them, and they hide why a connection failed. Everything but consuming goes through here.
"""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection
from typing import Any, Literal, TypeVar

import structlog
from aiokafka import TopicPartition, errors
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.metadata import MetadataRequest

from router.connectors.kafka.connection import HUNG_UP, Address, Connection, connect
from router.connectors.kafka.errors import NotYetError, UnreachableError, check
from router.connectors.kafka.settings import Kafka
from router.errors import RouterError, TransientError

log = structlog.get_logger()

Result = TypeVar("Result")
Role = Literal["group", "transaction"]

_PING_SECONDS = 2.0
_MISSING = errors.UnknownTopicOrPartitionError.errno
_FORBIDDEN = errors.TopicAuthorizationFailedError.errno


class Cluster:
    """Requests that share a `line` share a connection, which a broker serves one at a time."""

    def __init__(self, kafka: Kafka) -> None:
        self.kafka = kafka
        self.timeout = kafka.timeout_ms / 1000
        self.reachable = False
        self.controller: Address | None = None
        self._was_accepted = False
        self._candidates = [Address(*server) for server in kafka.servers]
        self._connections: dict[tuple[Address, str], Connection] = {}
        self._connecting: dict[tuple[Address, str], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._leaders: dict[str, list[Address | None]] = {}
        self._coordinators: dict[tuple[Role, str], Address] = {}
        self._pinging: asyncio.Task[None] | None = None

    async def ask(self, address: Address, request: Any, line: str = "") -> Any:
        connection = await self._connection(address, line)
        try:
            response = await connection.send(request)
        except BaseException as error:
            connection.close()  # it may be half open, and a late answer is of no use
            if isinstance(error, errors.KafkaError | OSError):
                cause = "no answer" if isinstance(error, TimeoutError) else HUNG_UP
                raise UnreachableError(f"cannot reach Kafka at {address}: {cause}") from None
            raise
        self.reachable = self._was_accepted = True
        return response

    async def ask_any(self, request: Any) -> Any:
        """Ask the broker that last answered, and then each of the others."""
        for address in list(self._candidates):
            try:
                async with asyncio.timeout(self.timeout / 2):
                    return await self.ask(address, request)
            except TimeoutError:
                failure = UnreachableError(f"cannot reach Kafka at {address}: no answer")
            except UnreachableError as error:
                failure = error
            self._candidates.sort(key=address.__eq__)
        self.reachable = False
        raise failure

    async def ask_coordinator(self, role: Role, name: str, request: Any, line: str = "") -> Any:
        if (address := self._coordinators.get((role, name))) is None:
            found = await self.ask_any(FindCoordinatorRequest(name, int(role == "transaction")))
            check(found.error_code, f"describe the {role} {name}")
            address = self._coordinators[role, name] = Address(found.host, found.port)
        return await self.ask(address, request, line)

    async def retry(
        self, step: Callable[[], Awaitable[Result]], *, through_outage: bool = False
    ) -> Result:
        """Repeat `step` while the cluster says "not yet", but no longer than the timeout."""
        passing = (NotYetError, UnreachableError) if through_outage else (NotYetError,)
        failure = TransientError(f"Kafka did not answer in {self.timeout:g} s")
        pause = 0.002
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self.timeout):
                while True:
                    try:
                        return await step()
                    except TransientError as error:
                        self._forget_roles()
                        if not isinstance(error, passing):
                            raise
                        failure = error
                    await asyncio.sleep(pause)
                    pause = min(2 * pause, 0.5)
        self._forget_roles()
        raise failure

    async def topics(self, names: Collection[str] | None = None) -> dict[str, int]:
        """The number of partitions of those that exist. Asking never creates one."""
        asked = None if names is None else list(names)
        metadata = await self.ask_any(MetadataRequest(asked, allow_auto_topic_creation=False))
        brokers = {node: Address(host, port) for node, host, port, *_ in metadata.brokers}
        self.controller = brokers.get(metadata.controller_id)
        known = [*brokers.values(), *(Address(*server) for server in self.kafka.servers)]
        self._candidates = list(dict.fromkeys([self._candidates[0], *known]))
        if hidden := sorted(topic for code, topic, *_ in metadata.topics if code == _FORBIDDEN):
            check(_FORBIDDEN, f"describe or create {', '.join(hidden)}")
        counts = {}
        for code, topic, is_internal, partitions in metadata.topics:
            self._leaders.pop(topic, None)
            if code != _MISSING and not is_internal:
                check(code, f"describe the topic {topic}")
                leaders = {number: brokers.get(leader) for _, number, leader, *_ in partitions}
                self._leaders[topic] = [leaders.get(number) for number in range(len(leaders))]
                counts[topic] = len(leaders)
        return counts

    async def leaders(
        self, places: Collection[TopicPartition]
    ) -> dict[Address, list[TopicPartition]]:
        if unknown := {place.topic for place in places} - self._leaders.keys():
            await self.topics(unknown)
        led = defaultdict(list)
        for place in places:
            leaders = self._leaders.get(place.topic, [])
            if place.partition >= len(leaders) or not (leader := leaders[place.partition]):
                raise NotYetError(f"{place.topic}/{place.partition} is missing or has no leader")
            led[leader].append(place)
        return led

    def watch(self) -> None:
        """Keep `reachable` true to the facts, even while there is nothing to ask."""
        self._pinging = self._pinging or asyncio.create_task(self._ping())

    async def close(self) -> None:
        if pinging := self._pinging:
            self._pinging = None
            pinging.cancel()
            await asyncio.wait([pinging])
        for connection in self._connections.values():
            connection.close()
        self._connections.clear()

    async def _ping(self) -> None:
        answered = True
        while True:
            await asyncio.sleep(_PING_SECONDS)
            try:
                await self.topics([])
            except (TransientError, RouterError) as error:
                self.reachable = False
                if answered:
                    log.warning("kafka is unreachable", cause=str(error))
            else:
                if not answered:
                    log.info("kafka is reachable again")
            answered = self.reachable

    async def _connection(self, address: Address, line: str) -> Connection:
        async with self._connecting[address, line]:
            connection = self._connections.get((address, line))
            if connection is None or not connection.connected():
                try:
                    connection = await connect(address, self.kafka)
                except RouterError as error:
                    if self._was_accepted:  # the secret is probably being rotated
                        raise UnreachableError(str(error)) from None
                    raise
                self._connections[address, line] = connection
            return connection

    def _forget_roles(self) -> None:
        self._leaders = {}
        self._coordinators = {}
