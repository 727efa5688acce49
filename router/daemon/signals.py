"""What signals do before the event loop takes them over."""

import os
import signal


def stop_quietly_until_started() -> None:
    """Nothing has been fetched yet, so there is nothing to drain, and the files are still fresh."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for number in signal.SIGTERM, signal.SIGINT:
        # SystemExit would be swallowed if it were raised in one of the compiler's callbacks.
        signal.signal(number, lambda *_: os._exit(0))
