"""A topic's name, as models and corrections store it."""

import re
import unicodedata

_INVISIBLE = re.compile("[\u200b\u2060\ufeff\x1a]")


def clean(label: str) -> str:
    """One spelling for labels that look the same."""
    label = _INVISIBLE.sub("", label.encode(errors="replace").decode())
    return " ".join(unicodedata.normalize("NFC", label).split())
