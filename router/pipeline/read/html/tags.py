"""What each HTML tag does to the words around it, as tables for the kernels."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# An element's state. Text shows where the first four are all set.
PRESENT = 1  # once cleared, nothing inside can set it again
VISIBLE = 2
LEGIBLE = 4  # by font size
INKED = 8  # by colour
SEPARATES = 16
# A tag's traits, besides SEPARATES.
VOID = 32
NOT_TEXT = 64  # what it holds is not markup, and is not shown
TABLE_PART = 128
FOREIGN_NOTE = 256  # not shown inside SVG or MathML

KEY_BASE, KEY_MASK = 257, 2**54 - 1
SPARE_TAGS = 61  # unknown names share these numbers

_BLOCKS = (
    "address article aside blockquote caption center dd details dialog dir div dl dt fieldset "
    "figcaption figure footer form h1 header hgroup hr legend li main marquee menu nav ol p pre "
    "section summary table tbody td tfoot th thead tr ul"
)
_TRAITS = {
    SEPARATES: f"{_BLOCKS} audio body br button canvas embed html iframe img input object "
    "optgroup option q rt select svg text textarea video math mi mn mo ms mtext",
    VOID: "area base basefont br col embed frame hr img input link meta param source track wbr",
    NOT_TEXT: "iframe script style title xml",
    TABLE_PART: "body caption html table tbody td tfoot th thead tr",
    FOREIGN_NOTE: "annotation annotation-xml defs desc metadata",
    0: "a b font head i span template",
}
_CELLS = "td th table button"
_LISTS = "ul ol dl td th"
# An opening tag ends open elements of the first kinds, unless one of the second is nearer.
_IMPLIED_ENDS = {
    **dict.fromkeys(_BLOCKS.split(), ("p", _CELLS)),
    **dict.fromkeys(("td", "th"), ("td th", "table")),
    **dict.fromkeys(("tbody", "thead", "tfoot"), ("tbody thead tfoot tr", "table")),
    **dict.fromkeys(("dd", "dt"), ("dd dt p", _LISTS)),
    "tr": ("tr td th", "table"),
    "li": ("li p", _LISTS),
    "option": ("option", "select"),
    "a": ("a", _CELLS),
    "body": ("head", ""),
}

_NAMES = sorted({name for names in _TRAITS.values() for name in names.split()})
NUMBERS = {name: number for number, name in enumerate(_NAMES)}
NUMBERS |= dict.fromkeys(("h2", "h3", "h4", "h5", "h6"), NUMBERS["h1"])  # any ends any other
NUMBERS |= {name: NUMBERS[name.partition(":")[2]] for name in ("svg:svg", "m:math", "mml:math")}
TAG_COUNT = len(_NAMES) + SPARE_TAGS


class Tags(NamedTuple):
    keys: NDArray[np.int64]  # sorted
    numbers: NDArray[np.int64]  # of each key
    traits: NDArray[np.int64]
    ends: NDArray[np.int64]  # a row for each tag, padded with -1
    unless: NDArray[np.int64]


def _key(name: str) -> int:
    """The hash that `scan.tag_name` makes."""
    return reduce(lambda key, byte: (key * KEY_BASE + byte) & KEY_MASK, name.encode(), 0)


def _tables() -> Tags:
    by_key = sorted((_key(name), number) for name, number in NUMBERS.items())
    traits = np.zeros(TAG_COUNT, np.int64)
    for trait, names in _TRAITS.items():
        traits[[NUMBERS[name] for name in names.split()]] |= trait
    ends, unless = np.full((2, TAG_COUNT, 6), -1, np.int64)
    for name, rule in _IMPLIED_ENDS.items():
        for table, names in zip((ends, unless), rule, strict=True):
            table[NUMBERS[name], : len(names.split())] = [NUMBERS[n] for n in names.split()]
    keys, numbers = np.array(by_key, np.int64).T.copy()
    return Tags(keys, numbers, traits, ends, unless)


TAGS = _tables()

ATTRIBUTES_OF_STYLE = ("style", "class", "id", "hidden", "size", "color", "bgcolor")
