"""The converter's child process. It answers one request at a time until its parent is gone."""

import contextlib
import importlib
import resource
import signal
import sys
import time
from multiprocessing.connection import Connection

import msgspec

from router.pipeline.read.attachments.converter import Reply, Request
from router.pipeline.read.limits import MAX_FILE_BYTES, MEMORY_BYTES


def serve(pipe: Connection) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # systemd sends it while the daemon still reads
    signal.signal(signal.SIGPROF, signal.SIG_DFL)  # the kernel then kills us, even in native code
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    with contextlib.suppress(EOFError):
        while True:
            request = msgspec.msgpack.decode(pipe.recv_bytes(), type=Request)
            pipe.send_bytes(msgspec.msgpack.encode(_answer(request)))


def _answer(request: Request) -> Reply:
    module = importlib.import_module(f"{__package__}.formats.{request.format}")
    reply, start = Reply(), time.process_time()
    signal.setitimer(signal.ITIMER_PROF, request.seconds)
    try:
        reply.mime = module.convert(request.data)
    except Exception as error:  # its own words could quote the file
        reply.error = f"it is damaged, encrypted or too large ({type(error).__name__})"
    signal.setitimer(signal.ITIMER_PROF, 0)
    if len(reply.mime) > MAX_FILE_BYTES:
        reply = Reply(error="it unpacks to too many bytes")
    reply.seconds = time.process_time() - start
    return reply


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
