"""Whether DATA names a server. Every DATA argument is tested, so this imports little."""

import re
from pathlib import Path

_OPML_START = re.compile(rb"(?is)[^<\w]*+(?:<\?[^>]*>\s*|<!--.*?-->\s*|<![^>]*>\s*)*+<opml\b")
_ADDRESS = re.compile(r"(?i)(?:https?|feed)://")
_LIST_START = re.compile(rb"(?i)[^#\w]*+(?:#.*\s*)*+(?:https?|feed)://[^\s,]+[ \t]*(?:#|\r|\n|$)")


def is_remote(name: str) -> bool:
    return is_mailbox(name) or is_kafka(name) or is_feeds(name)


def is_mailbox(name: str) -> bool:
    return name.lower().startswith(("imap://", "imaps://"))


def is_kafka(name: str) -> bool:
    return name.lower().startswith("kafka://")


def is_address(name: str) -> bool:
    return bool(_ADDRESS.match(name))


def is_feeds(name: str) -> bool:
    """A feed's address, an OPML file, or a file with one address a line."""
    if is_address(name):
        return True
    try:
        if not Path(name).is_file():  # a pipe must not be read from
            return False
        with Path(name).open("rb") as file:
            start = file.read(4096).replace(b"\0", b"")  # as in UTF-16
    except (OSError, ValueError):
        return False
    is_listing = _OPML_START.match(start) or _LIST_START.match(start)
    return name.lower().endswith(".opml") or bool(is_listing)
