"""What a broker's error code means for the router: ask again, start afresh, or stop."""

from collections.abc import Iterable, Sequence
from typing import Any

from aiokafka import errors

from router.errors import RouterError, TransientError

_FORBIDDEN = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
)
_PASSING = (errors.ConcurrentTransactions, errors.ReplicaNotAvailableError)


class UnreachableError(TransientError):
    """No answer came, so the request may or may not have taken effect."""


class NotYetError(TransientError):
    """The broker cannot do this now, but the same request will soon succeed."""


class ForbiddenError(RouterError):
    """An ACL is missing."""


def check(code: int, action: str) -> None:
    """Raise unless `code` is success. `action` completes "Kafka could not ..."."""
    if not code:
        return
    kind = errors.for_code(code)
    if kind in _FORBIDDEN:
        raise ForbiddenError(f"kafka: not allowed to {action} ({name(code)})")
    passing = kind.retriable or kind in _PASSING
    raise (NotYetError if passing else TransientError)(f"Kafka could not {action}: {name(code)}")


def check_partitions(topics: Iterable[tuple[str, Sequence[Any]]], action: str) -> None:
    """Check a response that has a code for each partition. `action` ends with the topic."""
    codes = [(code, topic) for topic, partitions in topics for _, code, *_ in partitions]
    # "Not attempted" only says that another partition failed, so that one is named first.
    for code, topic in sorted(codes, key=lambda c: c[0] == errors.OperationNotAttempted.errno):
        check(code, f"{action} {topic}")


def name(code: int) -> str:
    kind = errors.for_code(code)
    return str(kind.message) if kind.errno == code else f"error {code}"
