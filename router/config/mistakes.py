"""What is wrong with a configuration, said so that a person can mend it."""

import difflib
from collections.abc import Iterable
from typing import NamedTuple

Key = tuple[str | int, ...]


class Mistake(NamedTuple):
    key: Key
    complaint: str
    line: int | None = None  # where the key alone does not find it


def dotted(key: Key) -> str:
    """("rules", 0, "topic") is rules[0].topic."""
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in key)
    return "".join(steps).removeprefix(".")


def nearest(name: str, names: Iterable[str]) -> str | None:
    folded = {known.casefold(): known for known in names}
    close = difflib.get_close_matches(name.casefold(), folded, n=1)
    return folded[close[0]] if close else None


def suggestion(name: str, names: Iterable[str]) -> str:
    """The end of a complaint about an unknown name."""
    close = nearest(name, names)
    return f"; did you mean {close}?" if close else ""
