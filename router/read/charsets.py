"""Bytes to text, when the charset's label may be missing, aliased or wrong."""

import codecs


def decode(data: bytes, declared: str | None = None) -> str:
    """The text of `data`, without a byte-order mark. Never raises."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    for charset in ("utf-8-sig", declared or "cp1252"):
        try:
            return data.decode(charset)
        except (LookupError, ValueError):
            continue
    return data.decode("cp1252", "replace")
