"""A time in the past, as a person types it."""

import re
from datetime import UTC, datetime, timedelta

from router.errors import RouterError

_AGO = re.compile(
    r"(\d{1,6}(?:\.\d+)?) ?(s|sec|second|m|min|minute|h|hr|hour|d|day|w|week)s?(?: ago)?"
)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DAYS_BACK = {"today": 0, "yesterday": 1}
_START = datetime(1970, 1, 2, tzinfo=UTC)


def past_time(text: str, option: str) -> datetime:
    """A time with no zone is local, as `router tail` shows it."""
    now, words = datetime.now().astimezone(), text.strip().lower()
    if words == "earliest":
        return _START
    if words in _DAYS_BACK:
        day = now.date() - timedelta(days=_DAYS_BACK[words])
        return datetime(day.year, day.month, day.day).astimezone()
    if ago := _AGO.fullmatch(words):
        seconds = float(ago[1]) * _SECONDS[ago[2][0]]
        return now - min(timedelta(seconds=seconds), now - _START)
    try:
        time = datetime.fromisoformat(text.strip().upper())
        time = time.astimezone() if time.year > _START.year else _START
    except (ValueError, OverflowError):
        raise RouterError(
            f"{option}: {text} is not a time; write 2h, 3d, today, earliest,"
            " 2026-03-01 or 2026-03-01T08:00"
        ) from None
    return time
