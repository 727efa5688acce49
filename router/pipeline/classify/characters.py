"""What each Unicode character is to the tokenizer, and what it folds to.

An entry of the table holds a kind in its low bits and a value above them: the folded code
point or, with `EXPANDS` set, where several of them start in `expansions`, ended by a 0.
"""

import unicodedata
from functools import cache

import numpy as np

from router.model.contents import CODE_POINTS, Characters

SEPARATOR = 0
LETTER = 1  # or digit
MARK = 2  # joins the word before it, and starts none
INVISIBLE = 3
UNSPACED = 4  # of a script without spaces: a word by itself
KIND = 7
EXPANDS = 8
VALUE_SHIFT = 8

_UNSPACED_SCRIPTS = (
    *("CJK ", "IDEOGRAPHIC ", "HIRAGANA", "KATAKANA", "BOPOMOFO", "YI "),
    *("THAI ", "LAO ", "KHMER ", "MYANMAR ", "TAI THAM", "NEW TAI LUE", "JAVANESE", "BALINESE"),
)
# Drawn as nothing, though Unicode counts them as letters or marks; and the Arabic stretch stroke.
_INVISIBLE_NAMES = ("VARIATION SELECTOR", "GRAPHEME JOINER", " FILLER", "ARABIC TATWEEL")
# Another shape of the same letters. Thai's compatibility forms, for one, are left as written.
_SHAPES = ("<wide>", "<narrow>", "<font>", "<initial>", "<medial>", "<final>", "<isolated>")


@cache
def current() -> Characters:
    """The tables by this Python's Unicode. A model keeps those that it was trained with."""
    table = np.zeros(CODE_POINTS, np.uint32)
    expansions: list[int] = []
    for point in range(CODE_POINTS):
        character = chr(point)
        category = unicodedata.category(character)
        if not (category[0] in "LM" or category in ("Nd", "Nl", "Cf")):
            continue
        folded = _fold(character)
        kind = _kind(category, unicodedata.name(folded[0], ""))
        if len(folded) == 1:
            table[point] = kind | ord(folded) << VALUE_SHIFT
        else:
            table[point] = kind | EXPANDS | len(expansions) << VALUE_SHIFT
            expansions += [*map(ord, folded), 0]
    return Characters(table, np.array(expansions, np.uint32))


def spell(text: str, characters: Characters) -> str:
    """A word that the tokenizer found, as it was read: folded, and with nothing invisible."""
    if text.isascii():
        return text.lower()
    points: list[int] = []
    for point in map(ord, text):
        entry = int(characters.table[point]) if point < CODE_POINTS else INVISIBLE
        value = entry >> VALUE_SHIFT
        if entry & KIND == INVISIBLE:
            continue
        if not entry & EXPANDS:
            points.append(value)
            continue
        while value < len(characters.expansions) and characters.expansions[value]:
            points.append(int(characters.expansions[value]))
            value += 1
    return "".join(map(chr, points))


def _fold(character: str) -> str:
    if character == "İ":  # folds to i and a combining dot, which no lower-case Turkish word has
        return "i"
    if unicodedata.decomposition(character).startswith(_SHAPES):
        plain = unicodedata.normalize("NFKC", character)
        character = character if " " in plain else plain
    return unicodedata.normalize("NFC", character.casefold())


def _kind(category: str, name: str) -> int:
    if category == "Cf" or any(part in name for part in _INVISIBLE_NAMES):
        return INVISIBLE
    if category[0] == "M":
        return MARK
    if category != "Nd" and name.startswith(_UNSPACED_SCRIPTS):
        return UNSPACED
    return LETTER
