"""Connections to brokers, and one request at a time over each.

A broker answers a connection's requests in turn. With a connection to itself, a heartbeat never
waits behind a fetch or a slow write.
"""

import asyncio
import time
from collections import defaultdict
from typing import Any

from aiokafka import errors

from router.connectors.kafka.connection import Address, Connection, connect, unreachable
from router.connectors.kafka.errors import HungUpError, MissingApiError, UnreachableError
from router.connectors.kafka.quota import Quota
from router.connectors.kafka.requests import api_name
from router.connectors.kafka.settings import Kafka
from router.errors import RouterError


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
