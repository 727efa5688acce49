"""Tells a file's format from its first bytes. Its name and type settle only what those cannot."""

import re

OLE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"  # the container of Outlook's and old Word's files
TNEF = b"\x78\x9f\x3e\x22"
OPENING_BYTES = 1024

_SUFFIX = re.compile(r"\.([a-z][a-z0-9]{1,4})\Z")
_HEADER_BLOCK = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:From .*\n)?[!-9;-~]++:.*\n[ \t!-9;-~]")
_MAIL_HEADER = re.compile(
    rb"^(?:from:.*@|(?:received|return-path|delivered-to|message-id|mime-version):)",
    re.IGNORECASE | re.MULTILINE,
)


def format_of(opening: bytes, name: str, media_type: bytes) -> str | None:
    """`eml`, a format that the child process converts, or None for a file with no text."""
    found = _SUFFIX.search(name.strip().lower())
    suffix = found[1] if found else ""
    is_word = suffix.startswith(("doc", "dot")) or b"word" in media_type
    if opening.startswith(TNEF):
        return "tnef"
    if opening.lstrip().startswith(b"{\\rtf"):
        return "rtf"
    if opening.startswith(OLE):
        if suffix == "msg" or b"outlook" in media_type or not (suffix or is_word):
            return "msg"
        return "doc" if is_word else None
    if opening.startswith(b"PK\x03\x04"):
        return "docx" if is_word or not suffix else None
    if opening.startswith(b"0") and (suffix in ("p7m", "p7z") or b"pkcs7-mime" in media_type):
        return "smime"
    if starts_with_headers(opening) and (
        suffix == "eml" or (suffix in ("", "msg", "dat", "bin") and _MAIL_HEADER.search(opening))
    ):
        return "eml"
    return "pdf" if b"%PDF-" in opening else None


def starts_with_headers(data: bytes) -> bool:
    return _HEADER_BLOCK.match(data) is not None
