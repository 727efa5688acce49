"""Joins the several texts of one story without saying anything twice."""

import re
from collections.abc import Iterable
from itertools import permutations

from router.message import Message

_ASCII = bytes(range(128))
_ASCII_NOT_LETTERS = bytes(byte for byte in _ASCII if not chr(byte).isalnum())
_ASCII_LOWER_CASE = bytes(range(256)).lower()
_NOT_LETTER = re.compile(r"\W")
_MAX_REPLACED = 12
_MAX_COMPARED = 8
TAIL = 30  # room for a "Read more" after an excerpt


def one_line(text: str) -> str:
    """Python takes Word's optional hyphen for white space."""
    return " ".join(text.replace("\x1f", "").split())


def merged(messages: list[Message]) -> Message:
    """Several messages that arrived as one, and have to be read as one."""
    if len(messages) == 1:
        return messages[0]
    passages = (text for message in messages for text in (message.title, message.body) if text)
    return Message("", body="\n".join(passages))


def joined(texts: Iterable[str]) -> str:
    """The texts in order, but for any that is an excerpt or a copy of another."""
    distinct = [*filter(None, dict.fromkeys(map(str.strip, texts)))]
    if 1 < len(distinct) <= _MAX_COMPARED:  # most summaries open their text, which is quick to see
        openings = [it for it, other in permutations(distinct, 2) if other.startswith(it)]
        distinct = [it for it in distinct if it not in openings]
    if not 1 < len(distinct) <= _MAX_COMPARED:
        return "\n".join(distinct)
    kept: list[str] = []
    letters = list(map(_letters, distinct))
    for own in sorted(letters, key=len, reverse=True):
        excerpt = own[:-TAIL] if len(own) > 4 * TAIL else own
        if not any(excerpt in longer for longer in kept):
            kept.append(own)
    return "\n".join([distinct[index] for index in sorted(map(letters.index, kept))])


def _letters(text: str) -> str:
    """Only the letters and digits, in lower case. A regular expression takes 30 times as long."""
    data = text.encode().translate(_ASCII_LOWER_CASE, _ASCII_NOT_LETTERS)
    letters = data.decode()
    if letters.isascii():
        return letters
    signs = set(_NOT_LETTER.findall(data.translate(None, _ASCII).decode()))
    if len(signs) > _MAX_REPLACED:
        return _NOT_LETTER.sub("", letters).lower()
    for sign in signs:
        letters = letters.replace(sign, "")
    return letters.lower()
