"""How long to wait after a failure."""

import random
import time

_FIRST_SECONDS = 0.1
_LONGEST_SECONDS = 5.0


class Backoff:
    def __init__(self, longest: float = _LONGEST_SECONDS) -> None:
        self._longest = longest
        self._pause = _FIRST_SECONDS
        self._since: float | None = None

    @property
    def failing_for(self) -> float:
        return 0.0 if self._since is None else time.monotonic() - self._since

    def failed(self) -> float:
        """The pause, spread so that daemons that failed together do not return together."""
        if self._since is None:
            self._since, self._pause = time.monotonic(), _FIRST_SECONDS
        else:
            self._pause = min(2 * self._pause, self._longest)
        return self._pause * random.uniform(0.5, 1)

    def succeeded(self) -> None:
        self._since = None
