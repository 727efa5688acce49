"""A file's messages, read only while nobody is writing it."""

import fcntl
import os
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

import structlog

from router.connectors.directory.scanner import Stamp
from router.errors import RouterError
from router.pipeline.read.containers.inputs import messages_in, raw_messages

log = structlog.get_logger()

STREAMED_BYTES = 16 << 20  # a larger file is not held in memory


class UnfinishedError(Exception):
    """The file no longer has the expected stamp, or a program has it open for writing."""


def finished_messages(path: Path, expected: Stamp, *, even_if_open: bool) -> Iterator[bytes]:
    # Without O_NONBLOCK, a pipe put in the file's place would hold the daemon for ever.
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:

        def check() -> None:
            if Stamp.of(os.fstat(file.fileno())) != expected:
                raise UnfinishedError

        check()
        if not even_if_open and _has_writer(file.fileno()):
            raise UnfinishedError
        if expected.size > STREAMED_BYTES:
            for message in raw_messages(path, comments=True):
                check()
                yield message
            check()
            return
        data = file.readall()
        check()
    try:
        yield from messages_in(data, path.name, comments=True)
    except Exception as error:  # whatever is wrong with the file, the sink keeps it whole
        cause = str(error) if isinstance(error, RouterError) else type(error).__name__
        log.warning("cannot split a file into messages", file=path.name, cause=cause)
        yield data


def _has_writer(descriptor: int) -> bool:
    """Linux refuses a read lease on a file that is open for writing."""
    if sys.platform == "linux":
        try:
            # Should a writer come during the lease, the default signal would end this process.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except BlockingIOError:
            return not _leases_always_refused(descriptor)
        except OSError:  # another user's file, or a file system without leases
            pass
    return False


def _leases_always_refused(descriptor: int) -> bool:
    """NFS and SMB give the same refusal for any file that the server has not delegated."""
    device = os.fstat(descriptor).st_dev
    try:
        mounts = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
    except OSError:
        return False
    return any(
        mount.split()[2] == f"{os.major(device)}:{os.minor(device)}"
        and mount.partition(" - ")[2].startswith(("nfs", "cifs", "smb"))
        for mount in mounts
    )
