"""A topic's name, as models and corrections store it."""

import re

from router.unicode import normalized

_INVISIBLE = re.compile("[\u200b\u2060\ufeff\x1a]")


def clean(label: str) -> str:
    """One spelling for labels that look the same."""
    label = _INVISIBLE.sub("", label.encode(errors="replace").decode())
    return " ".join(normalized("NFC", label).split())
