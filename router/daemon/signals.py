"""Signals outside the event loop, and what a child of the daemon needs from its first moment."""

import os
import signal
import sys
import threading


def stop_quietly() -> None:
    """No message is in hand, so there is nothing to drain or reload."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for number in signal.SIGTERM, signal.SIGINT:
        # SystemExit would be swallowed if it were raised in one of the compiler's callbacks.
        signal.signal(number, lambda *_: os._exit(0))


REFUSED = 78  # EX_CONFIG: starting it again is unlikely to help


def stop_with_parent() -> None:
    """Standard input is a pipe that closes however the parent ends."""

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    stop_quietly()
    threading.Thread(target=wait, daemon=True).start()
