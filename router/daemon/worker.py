"""One process of `router run --workers N`. Only the supervisor starts it."""

import os
import signal
import socket
import sys
import threading
from pathlib import Path

import structlog

from router.daemon.signals import stop_quietly
from router.errors import RouterError

REFUSED = 78  # EX_CONFIG: starting it again is unlikely to help


def main(config: str, number: str, listener: str, mode: str) -> None:
    stop_quietly()
    threading.Thread(target=_stop_with_supervisor, daemon=True).start()
    from router.daemon.logs import configure_logs
    from router.daemon.service import Worker, route

    worker = Worker(int(number), socket.socket(fileno=int(listener)))
    configure_logs(worker=worker.number)
    try:
        route(Path(config), once=mode == "once", worker=worker)
    except RouterError as error:
        structlog.get_logger().error("cannot run", cause=str(error))
        sys.exit(REFUSED)


def _stop_with_supervisor() -> None:
    """Standard input is a pipe that closes however the supervisor ends."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main(*sys.argv[1:])
