"""How long the journal and the state file remember a mail."""

import time
from collections.abc import Callable, Mapping

DAY = 86_400
LONGEST_SECONDS = 365 * DAY
MOST_MAILS = 100_000
SHORTEST_SECONDS = 7 * DAY  # even beyond MOST_MAILS, so that a huge first run can be undone


def cutoff(oldest_that_fits: float | None) -> float:
    """Mail handled before this time is forgotten. The argument is None if all of it fits."""
    now = time.time()
    return max(now - LONGEST_SECONDS, min(oldest_that_fits or 0, now - SHORTEST_SECONDS))


def expired(times: Mapping[str, float]) -> list[str]:
    newest_first = sorted(times.values(), reverse=True)
    before = cutoff(newest_first[MOST_MAILS - 1] if len(times) > MOST_MAILS else None)
    return [key for key, handled in times.items() if handled < before]


class Daily:
    """Runs its chores at the first call, and then at most once a day."""

    def __init__(self, *chores: Callable[[], None]) -> None:
        self._chores, self._due = chores, 0.0

    def __call__(self) -> None:
        if time.time() >= self._due:
            for chore in self._chores:
                chore()
            self._due = time.time() + DAY
