"""Admin requests that confluent-kafka lacks, sent with aiokafka."""

import asyncio
from collections import defaultdict

from aiokafka.client import AIOKafkaClient
from aiokafka.protocol.admin import AlterPartitionReassignmentsRequest
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import (
    Array,
    Boolean,
    CompactArray,
    CompactString,
    Float64,
    Int16,
    Int32,
    Int64,
    Schema,
    String,
)

_TEXT = String("utf-8")
_COMPACT_TEXT = CompactString("utf-8")
_ENTITY = Array(("type", _TEXT), ("name", _TEXT))


def start_reassignment(address, replicas):
    """`replicas` maps (topic, partition) to broker ids."""
    topics = defaultdict(list)
    for (topic, partition), brokers in replicas.items():
        topics[topic].append((partition, brokers))
    answer = _ask(address, AlterPartitionReassignmentsRequest(30_000, list(topics.items())))
    codes = [code for _, partitions, *_ in answer.responses for _, code, *_ in partitions]
    assert not answer.error_code and not any(codes), answer


def limit_producer(address, name, bytes_a_second, kind="user"):
    """Sets the `producer_byte_rate` of a user or a "client-id", or with None removes it."""
    change = "producer_byte_rate", float(bytes_a_second or 0), bytes_a_second is None
    answer = _ask(address, _AlterQuotas([([(kind, name)], [change])]))
    assert not any(code for code, *_ in answer.entries), answer


def unfinished_commits(address, broker_id):
    """The transactions whose commit this broker has accepted, and not yet told every partition."""
    answer = _ask(address, _ListTransactions("PrepareCommit"), broker_id)
    assert not answer.unknown_states, answer
    return [name for name, *_ in answer.transactions]


def _ask(address, request, broker_id=None):
    async def exchange():
        client = AIOKafkaClient(bootstrap_servers=address.split(","))
        try:
            await client.bootstrap()
            return await client.send(broker_id or client.get_random_node(), request)
        finally:
            await client.close()

    return asyncio.run(exchange())


class _AlterQuotasResponse(Response):
    API_KEY, API_VERSION = 49, 0
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("entries", Array(("code", Int16), ("message", _TEXT), ("entity", _ENTITY))),
    )


class _AlterQuotasV0(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 49, 0, _AlterQuotasResponse
    _CHANGES = Array(("key", _TEXT), ("value", Float64), ("remove", Boolean))
    SCHEMA = Schema(
        ("entries", Array(("entity", _ENTITY), ("changes", _CHANGES))), ("validate_only", Boolean)
    )


class _AlterQuotas(Request[_AlterQuotasV0]):
    API_KEY = 49

    def __init__(self, entries):
        self._entries = entries

    def build(self, request_struct_class):
        return request_struct_class(self._entries, False)


class _ListTransactionsResponse(Response):
    API_KEY, API_VERSION = 66, 0
    _TRANSACTIONS = CompactArray(
        ("name", _COMPACT_TEXT),
        ("producer", Int64),
        ("state", _COMPACT_TEXT),
        tagged_fields=(),
    )
    SCHEMA = Schema(
        ("throttle_time_ms", Int32),
        ("error_code", Int16),
        ("unknown_states", CompactArray(_COMPACT_TEXT)),
        ("transactions", _TRANSACTIONS),
        tagged_fields=(),
    )


class _ListTransactionsV0(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 66, 0, _ListTransactionsResponse
    FLEXIBLE_VERSION = True
    SCHEMA = Schema(
        ("states", CompactArray(_COMPACT_TEXT)),
        ("producers", CompactArray(Int64)),
        tagged_fields=(),
    )


class _ListTransactions(Request[_ListTransactionsV0]):
    API_KEY = 66

    def __init__(self, state):
        self._state = state

    def build(self, request_struct_class):
        return request_struct_class([self._state], [])
