"""One spelling for texts that look the same."""

import re
from typing import Literal
from unicodedata import normalize

# What may combine with the character before it: marks, which `\w` leaves out, the parts of
# Hangul syllables, and half-width voicing marks.
_COMBINING = r"[^\w\0-\u02ff]|[\u1160-\u11ff\u3131-\u318e\uff9e-\uffdc]"
_PIECE = re.compile(rf".{{1,256}}(?:{_COMBINING}){{0,64}}", re.DOTALL)


def normalized(form: Literal["NFC", "NFD", "NFKC", "NFKD"], text: str) -> str:
    """As `unicodedata.normalize`, but a run of over 64 marks may be sorted in pieces.

    The standard library takes quadratic time over such a run, and holds the GIL meanwhile.
    """
    if text.isascii():
        return text
    return "".join([normalize(form, piece[0]) for piece in _PIECE.finditer(text)])


_INVISIBLE = re.compile("[\u200b\u2060\ufeff\x1a]")


def clean(label: str) -> str:
    """One spelling for labels that look the same."""
    label = _INVISIBLE.sub("", label.encode(errors="replace").decode())
    return " ".join(normalized("NFC", label).split())
