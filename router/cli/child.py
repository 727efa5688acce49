"""The processes that `router run` starts: its workers, and the learner under `learn.automatic`."""

import os
import socket
import sys
from pathlib import Path

import structlog

from router.daemon.logs import configure_logs
from router.daemon.signals import REFUSED, stop_with_parent
from router.errors import RouterError

_LEARNER_NICENESS = 10  # routing comes first


def main(role: str, config: str, mode: str, *numbers: str) -> None:
    stop_with_parent()  # before the slow imports
    try:
        if role == "worker":
            _route(Path(config), *map(int, numbers), once=mode == "once")
        else:
            _learn(Path(config), once=mode == "once")
    except RouterError as error:
        event = "cannot run" if role == "worker" else "cannot learn"
        structlog.get_logger().error(event, cause=str(error))
        sys.exit(REFUSED)


def _route(config: Path, number: int, listener: int, *, once: bool) -> None:
    from router.daemon.service import Worker, route

    configure_logs(worker=number)
    route(config, once=once, worker=Worker(number, socket.socket(fileno=listener)))


def _learn(config: Path, *, once: bool) -> None:
    os.nice(_LEARNER_NICENESS)
    from router.cli.options import versions_at
    from router.connectors.configuration import sound_file
    from router.training.learn import service
    from router.training.learn.updater import Updater

    configure_logs()
    file = sound_file(config)
    configure_logs(file.variables.conceal)
    updater = Updater(versions_at(None, None, file.settings))
    if not once:
        service.keep_learning(updater, file)
    service.drain_feedback(updater.corrections, file.settings)
    service.update(updater)


if __name__ == "__main__":
    main(*sys.argv[1:])
