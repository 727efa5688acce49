"""Processor time, which other work on the machine disturbs less than the clock's."""

import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def timed(
    work: Callable[Arguments, Result], *arguments: Arguments.args, **named: Arguments.kwargs
) -> tuple[Result, float]:
    start = time.process_time()
    result = work(*arguments, **named)
    return result, time.process_time() - start
