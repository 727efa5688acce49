"""Turns the tree of parts that Gmail's API gives back into a mail, for the mail reader."""

import re
from typing import Any

from router.pipeline.read.limits import MAX_DEPTH, too_deep
from router.pipeline.read.mail.headers import header_fields
from router.pipeline.read.mail.transfer import URL_SAFE
from router.storage.text import encode

_HEADER_NAME = re.compile(r"[!-9;-~]++")
_REWRITTEN = ("content-type", "content-transfer-encoding")


def mail_from_parts(part: Any, depth: int = 0) -> bytes | None:
    """None if `part` is not such a tree."""
    if not isinstance(part, dict) or not isinstance(body := part.get("body") or {}, dict):
        return None
    kind = part.get("mimeType") or part.get("mime_type")
    if not isinstance(kind, str):
        return None
    if depth > MAX_DEPTH:
        raise too_deep("the mail")
    stated = {str(name).lower(): it for name, it in header_fields(part.get("headers")).items()}
    headers = {name: it for name, it in stated.items() if name not in _REWRITTEN}
    parts = part.get("parts")
    if isinstance(parts, list) and parts:
        # No header starts with "--" and no base64 has a "-", so no content can be a boundary.
        boundary = f"part-{depth}-boundary"
        kind = kind if kind.lower().startswith("multipart/") else "multipart/mixed"
        headers["content-type"] = f"{kind}; boundary={boundary}"
        children = filter(None, (mail_from_parts(child, depth + 1) for child in parts))
        line = f"\n--{boundary}".encode()
        content = b"".join(b"%s\n%s" % (line, child) for child in children) + line + b"--\n"
    else:
        headers["content-type"] = stated.get("content-type") or kind  # which has the charset
        headers["content-transfer-encoding"] = "base64"
        content = encode(str(body.get("data") or "")).translate(URL_SAFE)
        content += b"=" * (-len(content) % 4)
    if part.get("filename"):
        headers.setdefault("content-disposition", "attachment")
    lines = (
        f"{name}: {' '.join(str(value).split())}\n"
        for name, value in headers.items()
        if _HEADER_NAME.fullmatch(name) and name[0].isalpha()
    )
    return encode("".join(lines)) + b"\n" + content
