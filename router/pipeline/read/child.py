"""Runs parsers in a child process, since nothing else can stop native code or bound its memory.

The child starts when the first such file is met, and is replaced if a file kills it.
"""

import atexit
import contextlib
import importlib
import logging
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from multiprocessing.connection import Connection, Pipe

import msgspec

from router.pipeline.read import limits
from router.pipeline.read.limits import CPU_SECONDS, WALL_SECONDS, Unreadable

_FRUGAL = {"OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
_TABLE_FORMATS = ("avro", "parquet", "workbook")


class Request(msgspec.Struct):
    format: str
    data: bytes
    seconds: float  # of processor time
    memory: int = limits.MEMORY_BYTES
    max_content: int = limits.MAX_FILE_BYTES


class Reply(msgspec.Struct):
    content: bytes = b""
    seconds: float = 0.0
    error: str = ""


class _Child:
    def __init__(self) -> None:
        # What Python needs to find this code, and none of the daemon's secrets.
        needed = ("PYTHON", "LD_", "DYLD_")
        kept = {name: value for name, value in os.environ.items() if name.startswith(needed)}
        self.pipe, far_end = Pipe()
        with far_end:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(far_end.fileno())],
                pass_fds=[far_end.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=kept | _FRUGAL | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,  # so that Ctrl-C does not cost the last batch its files
            )


class Converter:
    """Threads may share one: they take turns."""

    _child: _Child | None

    def __init__(self) -> None:
        self._forget_child()
        os.register_at_fork(after_in_child=self._forget_child)
        atexit.register(self._stop_child)

    def convert(self, format: str, data: bytes, seconds: float = CPU_SECONDS) -> Reply:
        """An attachment as MIME. One that cannot be read gives none, and a warning in the log."""
        reply = self.run(Request(format, data, seconds))
        if reply.error:
            logging.getLogger(__name__).warning("skipped a file (%s): %s", format, reply.error)
        return reply

    def run(self, request: Request) -> Reply:
        with self._lock:
            try:
                return self._ask(request)
            except (OSError, EOFError, msgspec.DecodeError) as error:
                timed_out = self._stop_child() == -signal.SIGPROF or type(error) is TimeoutError
                cause = "took too long" if timed_out else "crashed its parser or filled its memory"
                return Reply(seconds=request.seconds, error=f"it {cause}")
            except BaseException:
                self._stop_child()  # or its reply would be taken for the next file's
                raise

    def _ask(self, request: Request) -> Reply:
        if self._child is None or self._child.process.poll() is not None:
            self._stop_child()
            self._child = _Child()
        self._child.pipe.send_bytes(msgspec.msgpack.encode(request))
        if not self._child.pipe.poll(WALL_SECONDS * max(1, request.seconds / CPU_SECONDS)):
            raise TimeoutError
        return msgspec.msgpack.decode(self._child.pipe.recv_bytes(), type=Reply)

    def _stop_child(self) -> int | None:
        child, self._child = self._child, None
        if child is None:
            return None
        child.process.kill()
        child.pipe.close()
        return child.process.wait()

    def _forget_child(self) -> None:
        self._lock = threading.Lock()
        self._child = None


CONVERTER = Converter()


def serve(pipe: Connection) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd sends it while the daemon still reads
    signal.signal(signal.SIGPROF, signal.SIG_DFL)  # the kernel then kills us, even in native code
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    usual = resource.getrlimit(resource.RLIMIT_DATA)
    with contextlib.suppress(EOFError):
        while True:
            resource.setrlimit(resource.RLIMIT_DATA, usual)  # the next file may be far larger
            request = msgspec.msgpack.decode(pipe.recv_bytes(), type=Request)
            pipe.send_bytes(msgspec.msgpack.encode(_answer(request)))


def _answer(request: Request) -> Reply:
    """A module's `from_FORMAT` function converts the file: to rows, or to MIME."""
    name = "containers.record_files" if request.format in _TABLE_FORMATS else "attachments"
    module = importlib.import_module(f"{__package__}.{name}")
    reply, start = Reply(), time.process_time()
    with contextlib.suppress(ValueError, OSError):  # macOS has no such limit
        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        resource.setrlimit(resource.RLIMIT_DATA, (request.memory, hard))
    signal.setitimer(signal.ITIMER_PROF, request.seconds)
    try:
        reply.content = getattr(module, f"from_{request.format}")(request.data)
    except MemoryError:
        raise  # a new child starts with its memory free
    except Unreadable as error:
        reply.error = error.detail
    except BaseException as error:  # a panic in Rust is no Exception. Its words may quote the file
        reply.error = f"it is damaged, encrypted or too large ({type(error).__name__})"
    signal.setitimer(signal.ITIMER_PROF, 0)
    if len(reply.content) > request.max_content:
        reply = Reply(error="it unpacks to too many bytes")
    reply.seconds = time.process_time() - start
    return reply


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
