"""A mail's header fields."""

from email import policy
from email.parser import BytesHeaderParser


def header_values(raw: bytes | str, name: str) -> list[str]:
    data = raw.encode(errors="replace") if isinstance(raw, str) else raw
    headers = BytesHeaderParser(policy=policy.default).parsebytes(data)
    return [str(value) for value in headers.get_all(name, [])]
