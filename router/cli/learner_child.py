"""The learner as the daemon's child, under `learn.automatic`. Only the daemon starts it."""

import os
import sys
from pathlib import Path

import structlog

from router.daemon.signals import REFUSED, stop_with_parent
from router.errors import RouterError

_NICENESS = 10  # routing comes first


def main(config: str, mode: str) -> None:
    stop_with_parent()
    os.nice(_NICENESS)
    from router.cli.options import versions_at
    from router.connectors.configuration import ConfigFile
    from router.daemon.logs import configure_logs
    from router.training.learn import service
    from router.training.learn.updater import Updater

    configure_logs()
    try:
        file = ConfigFile(Path(config))
        file.refuse()
        configure_logs(file.variables.conceal)
        updater = Updater(versions_at(None, None, file.settings))
        if mode != "once":
            service.keep_learning(updater, file)
        service.drain_feedback(updater.corrections, file.settings)
        service.update(updater)
    except RouterError as error:
        structlog.get_logger().error("cannot learn", cause=str(error))
        sys.exit(REFUSED)


if __name__ == "__main__":
    main(*sys.argv[1:])
