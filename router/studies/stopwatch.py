"""Processor time, which other work on the machine disturbs less than the clock's."""

import gc
import time
from collections.abc import Callable
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def timed(
    work: Callable[Arguments, Result], *arguments: Arguments.args, **named: Arguments.kwargs
) -> tuple[Result, float]:
    """The collector is paused: one pass over a large corpus would swamp a short measurement."""
    gc.disable()
    try:
        start = time.process_time()
        result = work(*arguments, **named)
        return result, time.process_time() - start
    finally:
        gc.enable()
