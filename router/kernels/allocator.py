"""What the allocator and the garbage collector do with freed memory."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from malloc.h


def tune_allocator() -> None:
    """For a process that passes megabytes from thread to thread."""
    if not _is_glibc():
        return
    mallopt = ctypes.CDLL(None).mallopt
    # Keep a batch's buffers for the next one: faulting them in again costs 2 µs a message.
    mallopt(_MMAP_THRESHOLD, 32 << 20)
    mallopt(_TRIM_THRESHOLD, 128 << 20)
    # Otherwise each thread in turn keeps a batch's and a reloaded model's worth of freed memory.
    mallopt(_ARENA_MAX, 1)


def release_freed_memory() -> None:
    """Between stages of work, since one thread cannot use what another has freed."""
    if _is_glibc():
        ctypes.CDLL(None).malloc_trim(0)


def _is_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"


@contextmanager
def collector_paused() -> Iterator[None]:
    """For work that makes many objects, and keeps them until it ends."""
    was_enabled = gc.isenabled()
    if was_enabled:  # another thread may have paused it, and will resume it
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
