"""Keeps a message that crashes the reader from blocking those behind it.

An exception is caught here. A fault in native code ends the process, and leaves a trace in a file.
The next process finds the trace, and for a while tries each message in a forked copy of itself.
A message is set aside only if it kills two copies, so a kill from outside sets none aside.
"""

import faulthandler
import hashlib
import math
import mmap
import os
import resource
import signal
import time
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from pathlib import Path
from signal import SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV

import structlog

from router.errors import TransientError
from router.message import Refusal
from router.pipeline.envelope import Envelope
from router.pipeline.processor import BatchProcessor, BatchResult

log = structlog.get_logger()

# SIGPROF is how the limits on CPU time end a reader that never returns.
_FAULTS = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGPROF}
_CAREFUL_SECONDS = 60.0


class CrashGuard:
    def __init__(self, message_cpu_seconds: float = 30, batch_cpu_seconds: float = 120) -> None:
        self._message_cpu_seconds = message_cpu_seconds
        self._batch_cpu_seconds = batch_cpu_seconds
        self._trace: int | None = None
        self.is_careful = False
        self._careful_until: float | None = None

    @contextmanager
    def watching(self, trace_file: Path) -> Iterator[None]:
        """Take over the process's fatal signals. Without this, only exceptions are caught."""
        try:
            trace = os.open(trace_file, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        except OSError as error:
            log.info("cannot record crashes, so every start is careful", cause=error.strerror)
            self.is_careful = True
            yield
            return
        if found := os.pread(trace, 16384, 0).decode(errors="replace"):
            log.warning("the last run crashed", trace=found.partition("\nExtension modules")[0])
        self._trace, self.is_careful = trace, bool(found)
        faulthandler.enable(trace)
        faulthandler.register(SIGPROF, trace, chain=True)
        try:
            yield
            os.ftruncate(trace, 0)
        finally:
            self._trace = None
            faulthandler.unregister(SIGPROF)
            faulthandler.disable()
            if not os.fstat(trace).st_size:
                trace_file.unlink(missing_ok=True)
            os.close(trace)

    def process(
        self, processor: BatchProcessor, envelopes: Sequence[Envelope], *, brief: bool = False
    ) -> BatchResult:
        """A `brief` batch blocks the event loop, so its limit is shorter than a probe's."""
        if self.is_careful:
            return self._process_carefully(processor, envelopes)
        if self._trace is None:
            return _process_catching(processor, envelopes)
        limit = min(self._message_cpu_seconds if brief else math.inf, self._batch_cpu_seconds)
        signal.setitimer(signal.ITIMER_PROF, limit)
        try:
            return _process_catching(processor, envelopes)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    def _process_carefully(
        self, processor: BatchProcessor, envelopes: Sequence[Envelope]
    ) -> BatchResult:
        killers = self._killers(processor, envelopes)
        parts = []
        for fatal, run in groupby(envelopes, key=lambda envelope: id(envelope) in killers):
            if fatal:
                parts += [_set_aside(processor, each, killers[id(each)]) for each in run]
            else:
                parts.append(_process_catching(processor, list(run)))
        if killers or self._careful_until is None:
            self._careful_until = time.monotonic() + _CAREFUL_SECONDS
        elif time.monotonic() > self._careful_until:
            self.is_careful = False
            if self._trace is not None:
                os.ftruncate(self._trace, 0)
        return _joined(parts)

    def _killers(self, processor: BatchProcessor, envelopes: Sequence[Envelope]) -> dict[int, str]:
        """The name of the signal, by the identity of the envelope."""
        killers = {}
        while envelopes and (death := self._trial(processor, envelopes)):
            index, cause = death
            if self._trial(processor, [envelopes[index]]):
                killers[id(envelopes[index])] = cause
            envelopes = envelopes[index + 1 :]
        return killers

    def _trial(
        self, processor: BatchProcessor, envelopes: Sequence[Envelope]
    ) -> tuple[int, str] | None:
        """At which envelope a copy of this process dies, and of what."""
        with mmap.mmap(-1, 8) as reached, warnings.catch_warnings():
            # The copy only computes, so it needs no lock that another thread may have held.
            warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
            try:
                child = os.fork()
            except OSError as error:
                raise TransientError(f"cannot start a trial process: {error.strerror}") from error
            if child == 0:
                try:
                    self._try_each(processor, envelopes, reached)
                finally:
                    os._exit(0)
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            if code == 0:
                return None
            if -code not in _FAULTS:
                raise TransientError(f"a trial process was ended from outside (status {code})")
            return int.from_bytes(reached[:]), signal.Signals(-code).name

    def _try_each(
        self, processor: BatchProcessor, envelopes: Sequence[Envelope], reached: mmap.mmap
    ) -> None:
        faulthandler.disable()
        signal.signal(SIGPROF, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for index, envelope in enumerate(envelopes):
            reached[:] = index.to_bytes(8)
            signal.setitimer(signal.ITIMER_PROF, self._message_cpu_seconds)
            with suppress(Exception):  # the real run catches these
                processor.process([envelope])


def _process_catching(processor: BatchProcessor, envelopes: Sequence[Envelope]) -> BatchResult:
    try:
        return processor.process(envelopes)
    except Exception as error:
        # The exception's own words may quote the message.
        frame = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__} in {Path(frame.filename).name}:{frame.lineno}"
    if len(envelopes) == 1:
        return _set_aside(processor, envelopes[0], cause)
    half = len(envelopes) // 2
    return _joined(
        [_process_catching(processor, part) for part in (envelopes[:half], envelopes[half:])]
    )


def _set_aside(processor: BatchProcessor, envelope: Envelope, cause: str) -> BatchResult:
    log.error("a message crashes the reader", source=envelope.source, cause=cause)
    digest = hashlib.sha256(envelope.value).hexdigest()[:32]
    return processor.refuse(envelope, Refusal(digest, "crash", f"reading it ended in {cause}"))


def _joined(parts: Sequence[BatchResult]) -> BatchResult:
    return BatchResult(
        [out for part in parts for out in part.outgoing],
        [decision for part in parts for decision in part.decisions],
        sum(part.unknown_words for part in parts),
        [name for part in parts for name in part.rule_hits],
    )
