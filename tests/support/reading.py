"""Builds mail for the reader's tests, and shows what was read as plain words."""

import re

from router.message import Message
from router.pipeline.read.reader import Reader

READER = Reader()


def read(raw):
    message = READER.read(raw)
    assert isinstance(message, Message), message
    return message


def spaced(text):
    return " ".join(re.findall(r"\w+", text))


def body(raw):
    return spaced(read(raw).body)


def as_bytes(text):
    return text.encode() if isinstance(text, str) else text


def part(content, kind="text/plain", *headers):
    lines = [f"Content-Type: {kind}", *headers, "", content]
    return b"\n".join(map(as_bytes, lines))


def multipart(subtype, *parts, boundary=None):
    boundary = boundary or f"{subtype}-{sum(map(len, parts))}"
    inside = b"".join(b"--%s\n%s\n" % (boundary.encode(), as_bytes(child)) for child in parts)
    closing = f"--{boundary}--\n".encode()
    return part(inside + closing, f'multipart/{subtype}; boundary="{boundary}"')


def mail(entity=b"\nHello", subject="Hi"):
    return b"From: ann@example.com\nSubject: %s\n%s" % (as_bytes(subject), as_bytes(entity))
