"""A header's value as text: RFC 2047 encoded words, and raw bytes in any charset."""

import binascii
import re

from router.pipeline.read.mail.transfer import loose_base64
from router.pipeline.read.text.charsets import decode

# Spaces inside a word are illegal and common, and so is a last word that was cut short.
_WORD = re.compile(
    rb"=\?([^?\s*]{0,40})(?:\*[\w-]{0,20})?\?([BbQq])\?(.*?)"
    rb"(?:\?=(?![0-9A-F]{2}[^\s?]{0,75}\?=)|\Z)",
    re.DOTALL,
)
# Base64 that was cut between two words in the middle of a group of four.
_CUT_GROUP = re.compile(rb"(\?[Bb]\?(?:[\w+/]{4}){0,30}+[\w+/])\?=\s*+=\?[\w-]{1,40}\?[Bb]\?")
_STATEFUL = ("utf-7", "utf-16")  # each word starts afresh


def header_text(value: bytes, charset: str | None = None) -> str:
    """One line. `charset` is the body's, and is tried on raw bytes."""
    if value.isascii() and 0x1B not in value:
        text = value.decode()
        if "=?" not in text:
            text = text.strip()
            return " ".join(text.split()) if "\n" in text else text
    pieces = [decode(data, label or charset) for label, data in _runs(value)]
    return " ".join("".join(pieces).split())


def _runs(value: bytes) -> list[tuple[str, bytes]]:
    """Neighbouring words in one charset are joined first: a character may straddle them."""
    runs: list[tuple[str, list[bytes]]] = []
    position = 0
    value = _CUT_GROUP.sub(rb"\1", value)
    for word in _WORD.finditer(value):
        between = value[position : word.start()]
        if between.strip():
            runs.append(("", [between]))
        label = word[1].decode("latin-1").lower()
        quoted = word[2] in b"Qq"
        data = binascii.a2b_qp(word[3], header=True) if quoted else loose_base64(word[3])
        if runs and runs[-1][0] == label and label not in _STATEFUL:
            runs[-1][1].append(data)
        else:
            runs.append((label, [data]))
        position = word.end()
    runs.append(("", [value[position:]]))
    return [(label, b"".join(chunks)) for label, chunks in runs]
