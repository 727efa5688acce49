"""Signals outside the event loop, and what a child of the daemon needs from its first moment."""

import os
import signal
import sys
import threading

REFUSED = 78  # EX_CONFIG: starting it again is unlikely to help


def stop_quietly() -> None:
    """Exit at once on a signal to stop, for the times when no message is being handled."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for number in signal.SIGTERM, signal.SIGINT:
        # SystemExit would be swallowed if it were raised in one of the compiler's callbacks.
        signal.signal(number, lambda *_: os._exit(0))


def stop_with_parent() -> None:
    """Stop when standard input closes. It is a pipe from the parent, and closes when that ends."""

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    stop_quietly()
    threading.Thread(target=wait, daemon=True).start()
