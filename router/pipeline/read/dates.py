"""A message's date, however it was written."""

import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

# Unset clocks give 1970 and 1980; spam dates itself in the future to stay on top.
_EARLIEST = datetime(1981, 1, 1, tzinfo=UTC).timestamp()
_CLOCK_ERROR = 366 * 86400
_EPOCH = re.compile(r"(\d{9,10})(?:\.\d+|\d{3}|\d{6}|\d{9})?")
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[T ]+(\d\d?):(\d\d)(?::(\d\d))?)?")
_NAMED_MONTH = re.compile(r"(\d\d?)-([a-z]{3})-(\d{2,4})", re.IGNORECASE)
_YEAR_LAST = re.compile(r"\s*(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b,?(.*)")
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
_SPREADSHEET_DAYS = re.compile(r"[3-5]\d{4}(?:\.\d+)?")
_SPREADSHEET_ORIGIN = datetime(1899, 12, 30)


def times(dates: Sequence[str]) -> list[float | None]:
    """As `seconds`, but one 25/02/2024 shows how to read every 01/02/2024 beside it."""
    numeric = [_YEAR_LAST.match(date) for date in dates]
    day_first = any(found and (int(found[1]) > 12 or found[2] == ".") for found in numeric)
    month_first = any(found and int(found[3]) > 12 for found in numeric)
    pairs = zip(dates, numeric, strict=True)
    if day_first == month_first:
        return [None if found else seconds(date) for date, found in pairs]
    return [seconds(_with_named_month(it, day_first) if it else date) for date, it in pairs]


def seconds(written: str) -> float | None:
    """Seconds since 1970, or None for a date that is missing, absurd or ambiguous."""
    if not (written := written.strip()):
        return None
    for parse in _counted, datetime.fromisoformat, _year_first, _named_month:
        try:
            moment = parse(written)
            stamp = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except (ValueError, OverflowError):
            continue
        return stamp if _EARLIEST <= stamp <= time.time() + _CLOCK_ERROR else None
    return None


def _with_named_month(found: re.Match[str], day_first: bool) -> str:
    day, month = (found[1], found[3]) if day_first else (found[3], found[1])
    name = _MONTHS[int(month) - 1] if 1 <= int(month) <= 12 else ""
    return f"{day} {name} {found[4]}{found[5]}"


def _counted(written: str) -> datetime:
    if _SPREADSHEET_DAYS.fullmatch(written):
        return _SPREADSHEET_ORIGIN + timedelta(days=float(written))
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
    moment = parsedate_to_datetime(spaced if ":" in spaced else f"{spaced} 00:00")
    if half := re.search(r"\d ([AP])M\b", written):  # which it takes for a time zone
        return moment.replace(hour=moment.hour % 12 + 12 * (half[1] == "P"))
    return moment
