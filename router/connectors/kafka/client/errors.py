"""What a broker's error code means for the router: ask again, start afresh, or stop."""

from collections.abc import Iterable, Sequence
from typing import Any

from aiokafka import errors

from router.errors import RouterError, TransientError

INVALID_RECORD, UNSTABLE_OFFSET_COMMIT = 87, 88
UNKNOWN_TOPIC_ID, INCONSISTENT_TOPIC_ID = 100, 103
# Codes that are worth a retry, though aiokafka lacks them, misnames them or says otherwise.
_ALSO_RETRIABLE = {
    2: "CORRUPT_MESSAGE",
    9: "REPLICA_NOT_AVAILABLE",
    13: "NETWORK_EXCEPTION",
    72: "LISTENER_NOT_FOUND",
    74: "FENCED_LEADER_EPOCH",
    75: "UNKNOWN_LEADER_EPOCH",
    78: "OFFSET_NOT_AVAILABLE",
    89: "THROTTLING_QUOTA_EXCEEDED",
    UNKNOWN_TOPIC_ID: "UNKNOWN_TOPIC_ID",
    INCONSISTENT_TOPIC_ID: "INCONSISTENT_TOPIC_ID",
}
_NAMES = _ALSO_RETRIABLE | {
    76: "UNSUPPORTED_COMPRESSION_TYPE",
    81: "GROUP_MAX_SIZE_REACHED",
    INVALID_RECORD: "INVALID_RECORD",
    UNSTABLE_OFFSET_COMMIT: "UNSTABLE_OFFSET_COMMIT",
    90: "PRODUCER_FENCED",
}
_FORBIDDEN = {  # each with its remedy, where there is only one
    errors.TopicAuthorizationFailedError.errno: "",
    errors.GroupAuthorizationFailedError.errno: "; grant Read on the group",
    errors.ClusterAuthorizationFailedError.errno: "",
    errors.TransactionalIdAuthorizationFailed.errno: "; grant Write on the transactional id",
}
_BUSY = {errors.ConcurrentTransactions.errno, UNSTABLE_OFFSET_COMMIT}
_WHY_BUSY = (
    "; it has not finished an earlier transaction, which can take the brokers'"
    " request.timeout.ms if one of them hangs"
)


class UnreachableError(TransientError):
    """No answer came, so the request may or may not have taken effect."""


class HungUpError(UnreachableError):
    """The broker accepted the connection, and closed it in answer to the request."""


class NotYetError(TransientError):
    """The same request will succeed later, perhaps at another broker."""


class BusyError(NotYetError):
    """The same request will succeed at the same broker, once a transaction has ended."""


class RefusedError(TransientError):
    """Repeating the request will not help, but starting afresh may."""


class ForbiddenError(RouterError):
    """An ACL is missing."""


class MissingApiError(RouterError):
    """The broker offers no version of a request that the router can send."""


def error_for(code: int, action: str) -> TransientError | RouterError:
    """`action` completes "Kafka could not ..."."""
    if code in _FORBIDDEN:
        return ForbiddenError(f"kafka: not allowed to {action} ({name(code)}){_FORBIDDEN[code]}")
    message = f"Kafka could not {action}: {name(code)}"
    if code in _BUSY:
        return BusyError(message + _WHY_BUSY)
    if errors.for_code(code).retriable or code in _ALSO_RETRIABLE:
        return NotYetError(message)
    return RefusedError(message)


def check(code: int, action: str) -> None:
    """Raise unless `code` is success."""
    if code:
        raise error_for(code, action)


def check_partitions(topics: Iterable[tuple[str, Sequence[Any]]], action: str) -> None:
    """Check a response that has a code for each partition. `action` ends with the topic."""
    codes = [(code, topic) for topic, partitions in topics for _, code, *_ in partitions if code]
    # "Not attempted" only says that another partition failed, so that one is named first.
    for code, topic in sorted(codes, key=lambda c: c[0] == errors.OperationNotAttempted.errno):
        check(code, f"{action} {topic}")


def name(code: int) -> str:
    kind = errors.for_code(code)
    return _NAMES.get(code, str(kind.message) if kind.errno == code else f"error {code}")
