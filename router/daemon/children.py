"""What a process that the daemon starts needs from its first moment."""

import os
import signal
import sys
import threading

from router.daemon.signals import stop_quietly

REFUSED = 78  # EX_CONFIG: starting it again is unlikely to help


def stop_with_parent() -> None:
    """Standard input is a pipe that closes however the parent ends."""

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    stop_quietly()
    threading.Thread(target=wait, daemon=True).start()
