"""Users' text, made safe to show."""

import re
import sys
from collections.abc import Sequence

import msgspec

# Control characters, line separators, the marks that reorder a line, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out whatever a terminal would obey instead of showing."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(*lines: str) -> None:
    """On standard error, so that it stays out of what is piped."""
    for line in lines:
        print(printable(line), file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def json_lines(values: Sequence[object]) -> bytes:
    """One line each, with the characters that JSON allows but a terminal obeys escaped too."""
    encoded = msgspec.json.Encoder().encode_lines(values)
    if encoded.isascii():
        return encoded
    lines = encoded.decode().split("\n")
    return "\n".join(
        _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", it) for it in lines
    ).encode()


def print_json(*values: object) -> None:
    sys.stdout.buffer.write(json_lines(values))
