"""One process of `router run --workers N`. Only the supervisor starts it."""

import socket
import sys
from pathlib import Path

import structlog

from router.daemon.signals import REFUSED, stop_with_parent
from router.errors import RouterError


def main(config: str, number: str, listener: str, mode: str) -> None:
    stop_with_parent()
    from router.daemon.logs import configure_logs
    from router.daemon.service import Worker, route

    worker = Worker(int(number), socket.socket(fileno=int(listener)))
    configure_logs(worker=worker.number)
    try:
        route(Path(config), once=mode == "once", worker=worker)
    except RouterError as error:
        structlog.get_logger().error("cannot run", cause=str(error))
        sys.exit(REFUSED)


if __name__ == "__main__":
    main(*sys.argv[1:])
