"""Tells a mistyped topic from a new one."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from unicodedata import combining

from router.unicode import normalized

_SHORT, _LONG = 4, 8  # letters. A short name may have no typo, and a long one two
_NUMBER = re.compile(r"\d+")


def probably_meant(name: str, topics: Iterable[str]) -> str | None:
    """The topic of which a name looks like a misspelling. `tier 2` is no slip for `tier 1`."""
    typed = _letters(name)
    candidates = []
    for topic in topics:
        known = _letters(topic)
        shorter, longer = sorted((len(typed), len(known)))
        allowed = (longer >= _SHORT and shorter >= _SHORT - 1) + (shorter >= _LONG)
        if longer - shorter <= allowed and _NUMBER.findall(typed) == _NUMBER.findall(known):
            blocks = SequenceMatcher(None, typed, known).get_matching_blocks()
            if (typos := longer - sum(block.size for block in blocks)) <= allowed:
                candidates.append((typos, topic))
    return min(candidates)[1] if candidates else None


def _letters(name: str) -> str:
    """Without case, accents, spaces or separators. Other signs stay, as in C++ and C#."""
    plain = "".join(it for it in normalized("NFKD", name.casefold()) if not combining(it))
    return normalized("NFC", re.sub(r"[\s_\-./,;:'\"]", "", plain))
