"""Names and bare addresses, from headers that seldom follow the grammar."""

import re

_PUNCTUATION = '<>,;:"()[]'
_SEPARATORS = bytes.maketrans(_PUNCTUATION.encode(), b" " * len(_PUNCTUATION))
_USUAL = re.compile(r'("[^"]*+"|[^"<]*+)\s*+<([^\s<>@,:()]++@[^\s<>,()]++)>')
_BARE = re.compile(r'([^\s<>@,:()"]++@[^\s<>,()"]++)(?:\Z| \(([^()]*+)\))')
_MAX_MAILBOX = 1000
_COMMENT = re.compile(r"\((?:[^()\\]|\\.){0,200}\)")


def name_and_address(text: str) -> tuple[str, str]:
    """The first mailbox of `Name <a@b>`, `a@b (Name)`, `a@b`, `Name`, or something like them."""
    if "<" in text and (found := _USUAL.match(text)):
        return found[1].strip(" \"'"), found[2].lower()
    if found := _BARE.match(text):
        return found[2] or "", found[1].lower()
    text = text[:_MAX_MAILBOX]
    words = text.encode().translate(_SEPARATORS).decode().split()
    if "@" not in text:
        return " ".join(words), ""
    bare = _COMMENT.sub("", text)
    candidates = addresses(bracketed(bare).encode()) or addresses(text.encode())
    return " ".join(word for word in words if "@" not in word), candidates.partition(" ")[0]


def addresses(header: bytes) -> str:
    """Every address once, in lower case, with a space between them."""
    words = header.translate(_SEPARATORS).decode(errors="replace").lower().split()
    if len(words) == 1:
        return words[0] if "@" in words[0] else ""
    return " ".join({word.strip("'"): 0 for word in words if "@" in word and "=?" not in word})


def bracketed(text: str) -> str:
    """What stands in `<...>`, as in Message-ID and List-Id, or else the whole text."""
    _, bracket, rest = text.rpartition("<")
    return (rest.partition(">")[0] if bracket else text).strip()
