"""What signals do before the event loop takes them over."""

import signal
import sys


def stop_quietly_until_started() -> None:
    """Nothing has been fetched yet, so there is nothing to drain, and the files are still fresh."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: sys.exit(0))
