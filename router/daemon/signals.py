"""What signals do before the event loop takes them over, and after it has ended."""

import os
import signal


def stop_quietly() -> None:
    """No message is in hand, so there is nothing to drain or reload."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for number in signal.SIGTERM, signal.SIGINT:
        # SystemExit would be swallowed if it were raised in one of the compiler's callbacks.
        signal.signal(number, lambda *_: os._exit(0))
