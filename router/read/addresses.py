"""Names and bare addresses, from headers that seldom follow the grammar."""

import re

_SEPARATORS = str.maketrans(dict.fromkeys('<>,;:"()[]', " "))
_BRACKETED = re.compile(r"<([^<>]*)>")


def name_and_address(text: str) -> tuple[str, str]:
    """The first mailbox of `Name <a@b>`, `a@b (Name)`, `a@b` or `Name`."""
    if "<" in text:
        for found in _BRACKETED.finditer(text):
            name = text[: found.start()] if "@" in found[1] else ""
            if "@" in found[1] and (name.count('"') % 2 == 0 or found.end() == len(text)):
                return name.strip(" \"'"), (addresses(found[1]) or [""])[0]
            if found.start() > 1000:
                break
    else:
        address, _, comment = text.partition(" (")
        if "@" in address and " " not in address and "," not in address:
            return comment.removesuffix(")"), address.lower()
    words = text.translate(_SEPARATORS).split()
    return " ".join(word for word in words if "@" not in word), (addresses(text) or [""])[0]


def addresses(text: str) -> list[str]:
    """Every address once, in lower case."""
    words = text.lower().translate(_SEPARATORS).split()
    if len(words) == 1:
        return words if "@" in text else []
    return list({word.strip("'"): None for word in words if "@" in word})


def bracketed(text: str) -> str:
    """What stands in `<...>`, as in Message-ID and List-Id, or else the whole text."""
    _, bracket, rest = text.rpartition("<")
    return (rest.partition(">")[0] if bracket else text).strip()
