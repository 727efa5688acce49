"""A message's date, however it was written."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

# Unset clocks give 1970 and 1980; spam dates itself in the future to stay on top.
_EARLIEST = datetime(1981, 1, 1, tzinfo=UTC).timestamp()
_CLOCK_ERROR = 366 * 86400
_EPOCH = re.compile(r"(\d{9,10})(?:\.\d+|\d{3}|\d{6}|\d{9})?")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[T ]+(\d\d?):(\d\d)(?::(\d\d))?)?")
_NAMED_MONTH = re.compile(r"(\d\d?)-([a-z]{3})-(\d{2,4})", re.IGNORECASE)


def seconds(written: str) -> float | None:
    """Seconds since 1970, or None for a date that is missing, absurd or ambiguous (01/02/2024)."""
    if not (written := written.strip()):
        return None
    for parse in _PARSERS:
        try:
            moment = parse(written)
            stamp = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except (ValueError, OverflowError):
            continue
        return stamp if _EARLIEST <= stamp <= time.time() + _CLOCK_ERROR else None
    return None


def _epoch(written: str) -> datetime:
    if found := _EPOCH.fullmatch(written):
        return datetime.fromtimestamp(int(found[1]), UTC)
    raise ValueError(written)


def _year_first(written: str) -> datetime:
    if found := _YEAR_FIRST.match(written):
        year, month, day, hour, minute, second = (int(part or 0) for part in found.groups())
        return datetime(year, month, day, hour, minute, second)
    raise ValueError(written)


def _named_month(written: str) -> datetime:
    """The mail parser knows months in any order, but wants spaces and a time of day."""
    spaced = _NAMED_MONTH.sub(r"\1 \2 \3", re.sub(r"(:\d\d)\.\d+[A-Z]*", r"\1", written))
    return parsedate_to_datetime(spaced if ":" in spaced else f"{spaced} 00:00")


_PARSERS: tuple[Callable[[str], datetime], ...] = (
    _epoch,
    datetime.fromisoformat,
    _year_first,
    _named_month,
)
