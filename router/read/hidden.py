"""The text of HTML that hides some of it.

This keeps a stack of open elements and builds no tree, so its time does not depend on nesting.
"""

import re
from collections import defaultdict
from typing import NamedTuple

from router.read.css import Look, Styles
from router.read.tags import BLOCKS, DETAILED, SEPARATING, VOID

_STYLE_SIGN = re.compile(
    rb":(?:(?<=display:)|(?<=visibility:)|(?<=opacity:)|(?<=size:)\s*+(?:[01](?!\d)|\.)"
    rb"|(?<=font:)\s*+[01](?!\d)|(?<=\s:)\s*+(?:none|0|collapse|block)|\s*+(?:-\d{3}|transparent))"
)
_HIDDEN_SIGN = re.compile(rb"""hidden(?<!type=hidden)(?<!type=["']hidden)(?<!aria-hidden)""")

_TABLE = ("table",)
_LISTS = ("ul", "ol", "dl", "td", "th")
_CELLS = ("td", "th", "button", "table")
# An opening tag ends the first kind of open element, unless one of the second kind is nearer.
_ENDS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    **dict.fromkeys(BLOCKS - {"button"}, (("p",), _CELLS)),
    **dict.fromkeys(("td", "th"), (("td", "th"), _TABLE)),
    **dict.fromkeys(("tbody", "thead", "tfoot"), (("tbody", "thead", "tfoot", "tr"), _TABLE)),
    **dict.fromkeys(("dd", "dt"), (("dd", "dt", "p"), _LISTS)),
    "tr": (("tr", "td", "th"), _TABLE),
    "li": (("li", "p"), _LISTS),
    "option": (("option",), ("select",)),
    "a": (("a",), _CELLS),
    "body": (("head",), ()),
}
_HEADINGS = dict.fromkeys(("h2", "h3", "h4", "h5", "h6"), "h1")  # any end tag ends any of them
_PAGE = ("html", "head", "body")  # hidden only until a script shows the page


class _Element(NamedTuple):
    tag: str
    separates: bool
    present: bool
    visible: bool
    legible: bool
    inked: bool


def may_hide(html: str) -> bool:
    lowered = html.encode().lower()
    return bool(_STYLE_SIGN.search(lowered) or _HIDDEN_SIGN.search(lowered))


def shown_text(html: str) -> str:
    """Character references are left as they are."""
    styles, stack = Styles(html), _Stack()
    pieces = iter(DETAILED.split(html))
    shown = [next(pieces)]
    for closing, name, attributes, text in zip(pieces, pieces, pieces, pieces, strict=True):
        if name:
            tag = name.lower()
            if stack.close(tag) if closing else stack.open(tag, attributes, styles):
                shown.append("\n")
        if text:
            top = stack.top
            if top.present:
                # Invisible text still takes up room; text of no size does not.
                seen = top.visible and top.inked
                shown.append((text if seen else " ") if top.legible or text.isspace() else "")
    return "".join(shown)


class _Stack:
    """`open` and `close` tell whether the tag separates words."""

    def __init__(self) -> None:
        self.top = _Element("", False, True, True, True, True)
        self._below: list[_Element] = []
        self._depths: defaultdict[str, list[int]] = defaultdict(list)

    def open(self, tag: str, attributes: str, styles: Styles) -> bool:
        ended = tag in _ENDS and self._end_implied(*_ENDS[tag])
        look = styles.look(tag, attributes)
        if tag in _PAGE:
            look = Look(legible=look.legible or None)
        parent = self.top
        present = parent.present and not look.removed
        separates = present and (tag in SEPARATING if look.separates is None else look.separates)
        if tag in VOID or (attributes.endswith("/") and attributes[-2:-1] in " \"'"):
            return ended or separates or (present and tag == "br")
        tag = _HEADINGS.get(tag, tag)
        self._depths[tag].append(len(self._below))
        self._below.append(parent)
        self.top = _Element(
            tag,
            separates,
            present,
            parent.visible if look.visible is None else look.visible,
            parent.legible if look.legible is None else look.legible,
            parent.inked if look.inked is None else look.inked,
        )
        return ended or separates

    def close(self, tag: str) -> bool:
        depths = self._depths.get(_HEADINGS.get(tag, tag))
        if not depths:
            return self.top.present and tag in SEPARATING
        return self._end_from(depths[-1])

    def _end_implied(self, ended: tuple[str, ...], unless: tuple[str, ...]) -> bool:
        depths = [found[-1] for tag in ended if (found := self._depths.get(tag))]
        if not depths:
            return False
        floor = max((found[-1] for tag in unless if (found := self._depths.get(tag))), default=-1)
        inside = [depth for depth in depths if depth > floor]
        return bool(inside) and self._end_from(min(inside))

    def _end_from(self, depth: int) -> bool:
        separates = False
        while len(self._below) > depth:
            separates |= self.top.separates
            self._depths[self.top.tag].pop()
            self.top = self._below.pop()
        return separates
