"""What each Unicode character is to the tokenizer, and what it folds to.

An entry of the table holds a kind and flags in its low bits, and a value above them: the folded
code point or, with `EXPANDS` set, where several of them start in `expansions`, ended by a 0.

A model stores its table, so one from an earlier tokenizer version reads words as it always did.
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
HANGUL = 16  # a Korean syllable
MAYBE_PARTICLE = 32  # a Korean particle by itself, but also common inside nouns
STARTS_PARTICLE = 64  # starts a Korean particle, and hardly occurs in nouns
READS_SITES = 128  # on the entry for `/`, since tokenizer 3: a link is one word, its site
VALUE_SHIFT = 8
SLASH = ord("/")

_UNSPACED_SCRIPTS = (
    *("CJK ", "IDEOGRAPHIC ", "HIRAGANA", "KATAKANA", "BOPOMOFO", "YI "),
    *("THAI ", "LAO ", "KHMER ", "MYANMAR ", "TAI THAM", "NEW TAI LUE", "JAVANESE", "BALINESE"),
)
# Drawn as nothing, though Unicode counts them as letters or marks; and the Arabic stretch stroke.
_INVISIBLE_NAMES = ("VARIATION SELECTOR", "GRAPHEME JOINER", " FILLER", "ARABIC TATWEEL")
# Another shape of the same letters. Thai's compatibility forms, for one, are left as written.
_SHAPES = ("<wide>", "<narrow>", "<font>", "<initial>", "<medial>", "<final>", "<isolated>")
# Writers add or omit these at will: vowel points, and the stress mark of Russian. Marks that
# compose with their letter, such as the accent of é, never reach the table.
_OPTIONAL_MARKS = ("ARABIC ", "HEBREW ", "SYRIAC ", "COMBINING ACUTE ACCENT", "COMBINING DOT ABOVE")
# Turkish I is the capital of ı, and İ that of i, but nothing says which language a word is in.
# Arabic ٱ is a plain alef with a vowel point built in.
_SAME_LETTERS = {"İ": "i", "ı": "i", "ٱ": "ا"}
_PARTICLES = {MAYBE_PARTICLE: "이가은을의도로와과만랑들", STARTS_PARTICLE: "에으는를까께"}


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
    table[ord("가") : ord("힣") + 1] |= HANGUL
    for flag, syllables in _PARTICLES.items():
        table[list(map(ord, syllables))] |= flag
    table[SLASH] |= READS_SITES
    return Characters(table, np.array(expansions, np.uint32))


def every_word(characters: Characters) -> Characters:
    """Tables that read all the words of a link, for matching what a user wrote."""
    table = characters.table.copy()
    table[SLASH] = SEPARATOR
    return characters._replace(table=table)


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
    if unicodedata.decomposition(character).startswith(_SHAPES):
        plain = unicodedata.normalize("NFKC", character)
        character = character if " " in plain else plain
    return _SAME_LETTERS.get(character) or unicodedata.normalize("NFC", character.casefold())


def _kind(category: str, name: str) -> int:
    if category == "Cf" or any(part in name for part in _INVISIBLE_NAMES):
        return INVISIBLE
    if category[0] == "M":
        return INVISIBLE if name.startswith(_OPTIONAL_MARKS) else MARK
    if category != "Nd" and name.startswith(_UNSPACED_SCRIPTS):
        return UNSPACED
    return LETTER
