"""Timing on one core."""

import os
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

ROUNDS = 15


@contextmanager
def one_core() -> Iterator[None]:
    """Child processes inherit it."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        with threadpool_limits(1):
            yield
    finally:
        os.sched_setaffinity(0, allowed)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def race(*runners: Callable[[], object]) -> list[float]:
    """Median seconds of each. They take turns, and each turn begins with an untimed run."""
    times: list[list[float]] = [[] for _ in runners]
    with one_core():
        for _ in range(ROUNDS):
            for runner, own in zip(runners, times, strict=True):
                runner()
                own.append(seconds(runner))
    return [statistics.median(own) for own in times]
