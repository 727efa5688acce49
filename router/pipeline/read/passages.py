"""Joins the several texts of one story without saying anything twice."""

import re

_NOT_LETTERS = re.compile(r"[\W_]+")
_MAX_COMPARED = 8
_TAIL = 30  # room for a "Read more" after an excerpt


def joined(texts: list[str]) -> str:
    """The texts in order, but for any that is an excerpt or a copy of another."""
    texts = [text for text in dict.fromkeys(map(str.strip, texts)) if text]
    if not 1 < len(texts) <= _MAX_COMPARED:
        return "\n".join(texts)
    letters = [_NOT_LETTERS.sub("", text).lower() for text in texts]
    kept: list[int] = []
    for index in sorted(range(len(texts)), key=lambda index: -len(letters[index])):
        own = letters[index]
        excerpt = own[:-_TAIL] if len(own) > 4 * _TAIL else own
        if not any(excerpt in letters[longer] for longer in kept):
            kept.append(index)
    return "\n".join(texts[index] for index in sorted(kept))
