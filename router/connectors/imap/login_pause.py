"""The wait after a server has turned a login away. Servers lock an account that keeps trying."""

import functools
import time

from router.errors import TransientError

_LONGEST_SECONDS = 900.0
_CALM_SECONDS = 120.0  # with no trouble for this long after a pause, the next is short again


class LoginPause:
    def __init__(self) -> None:
        self._seconds = self._until = 0.0
        self._cause = ""

    def check(self) -> None:
        """Raises TransientError until the pause is over."""
        if (left := self._until - time.monotonic()) > 0:
            raise TransientError(f"{self._cause}; the next login is in {left:.0f} s")

    def extend(self, cause: str, at_least: float) -> None:
        """Each pause is twice the last."""
        now = time.monotonic()
        doubled = 2 * self._seconds if now < self._until + _CALM_SECONDS else 0.0
        self._seconds = min(max(at_least, doubled), _LONGEST_SECONDS)
        self._until, self._cause = now + self._seconds, cause


@functools.cache
def pause_for(account: str) -> LoginPause:
    """The server counts an account's logins together, so its connections share one pause."""
    return LoginPause()
