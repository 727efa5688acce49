"""As much CSS as decides whether text is seen. In doubt, it is.

turbohtml's own cascade skips `@media`, and tries every rule on every element, which is not linear.
"""

import re
from collections.abc import Iterator
from itertools import count
from operator import itemgetter
from typing import NamedTuple

from turbohtml import Element

from router.pipeline.read.limits import Memo

# An element's state. Text shows where the first four are all set.
PRESENT = 1  # once cleared, nothing inside can set it again
VISIBLE = 2
LEGIBLE = 4  # by font size
INKED = 8  # by colour
SEPARATES = 16
SHOWN = PRESENT | VISIBLE | LEGIBLE | INKED

Declarations = dict[str, str]
Rank = tuple[bool, bool, bool, int]  # specificity, then order: of two rules, the higher wins

_RELEVANT = re.compile(
    r"(?:^|;)\s*+(display|visibility|opacity|font-size|font|(?:max-)?(?:height|width)"
    r"|overflow(?:-[xy])?|position|left|top|text-indent|color|background(?:-color|-image)?|(?:-webkit-)?background-clip)"
    r"\s*+:([^;]*+)"
)
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_BRACE = re.compile(r"([{}])")
_OTHER_VIEW = re.compile(r"max-|print|prefers|speech|not ")
_SIMPLE_SELECTOR = re.compile(r"[\w-]*+(?:[.#][\w-]++)?")
_BY_CLASS = re.compile(r"""\*?\[class~?=["']?([\w-]++)["']?\]""")
_NEEDLESS_STEPS = re.compile(r"\A(?:html\s+|)(?:body\s+|)(?=\S)")
_LENGTH = re.compile(r"(-?\d{0,9}\.?\d{1,9})([a-z%]*)")
_FONT_SIZE = re.compile(r"(?:^|\s)(0(?=[\s/])|[\d.]{1,9}[a-z%]+)")
_MAY_REMOVE = frozenset(
    ("opacity", "overflow", "overflow-x", "overflow-y", "position", "text-indent")
)
_WHITE = ("#fff", "#ffffff", "white")
_IMPORTANT = "!"  # prefixed to the name of an important declaration
_ATTRIBUTES = ("style", "class", "id", "hidden", "size", "color", "bgcolor")
_HIDING_SIGN = re.compile(
    r":(?:(?<=display:)|(?<=visibility:)|(?<=opacity:)|(?<=-size:)\s*+(?:[01](?!\d)|\.)"
    r"|(?<=font:)\s*+[01](?!\d)|(?<=\s:)\s*+(?:none|0|hidden|collapse|block)"
    r"|(?<!-color:)(?<!background:)\s*+(?:-\d{3}|transparent|hidden)"
    r"|\s*+(?:#fff|white)[^}]{0,80}:\s*+(?:#fff|white))"
)


class Look(NamedTuple):
    """What an element does to the state that it inherits."""

    sets: int = 0
    clears: int = 0


# A quick test of CSS, which spares most pages the cascade.
may_hide = Memo[str | None, bool](
    lambda css: bool(css and _HIDING_SIGN.search(css.lower())), size=lambda css: len(css or "")
)


class Styles:
    """A document's style sheets, asked about one element at a time. Letter case is ignored."""

    def __init__(self, sheets: list[Element]) -> None:
        self._rules: dict[str, dict[str, tuple[Rank, str]]] = {}
        self._order = count()
        self._hiding: set[str] = set()  # the last name in each selector that may hide or separate
        self._looks: dict[tuple[str | None, ...], Look] = {}
        for sheet in sheets:
            if not _OTHER_VIEW.search((sheet.attr("media") or "").lower()):
                self._add_sheet(sheet.text.lower())

    @property
    def has_hiding_rules(self) -> bool:
        return bool(self._hiding)

    def may_hide(self, element: Element) -> bool:
        """Whether a rule of the sheets might hide it, or change whether it separates words."""
        if element.tag in self._hiding or "*" in self._hiding:
            return True
        names = element.attr("class") or "", element.attr("id") or ""
        return any(names) and not self._hiding.isdisjoint(" ".join(names).lower().split())

    def look(self, element: Element) -> Look:
        tag, values = element.tag, tuple(map(element.attr, _ATTRIBUTES))
        if (known := self._looks.get((tag, *values))) is not None:
            return known
        pairs = zip(_ATTRIBUTES, values, strict=True)
        attributes = {name: value.lower() for name, value in pairs if value is not None}
        sets, clears = _look(self._cascade(tag, attributes))
        if tag in ("html", "head", "body"):
            sets, clears = sets & SHOWN, 0  # a page may be hidden until a script shows it
        elif tag not in ("div", "p"):
            clears &= ~SEPARATES  # list items and cells set inline still have margins
        look = self._looks[tag, *values] = Look(sets, clears)
        return look

    def _add_sheet(self, sheet: str) -> None:
        for selectors, block in _rules(_COMMENT.sub(" ", sheet)):
            declared = _declarations(block)
            for selector in map(str.strip, selectors.split(",") if declared else ()):
                self._add_rule(_NEEDLESS_STEPS.sub("", _BY_CLASS.sub(r".\1", selector)), declared)

    def _add_rule(self, selector: str, declared: Declarations) -> None:
        if _SIMPLE_SELECTOR.fullmatch(selector):
            self._keep(selector, declared)
        elif ":" not in selector and not _look(declared).clears:
            # Its last step matches more than it does, so it may reveal text and do nothing else.
            last = selector.replace(">", " > ").split()[-1]
            if "." not in last and "#" not in last:
                declared = {name: declared[name] for name in declared if "display" not in name}
            self._keep(last, declared)

    def _keep(self, selector: str, declared: Declarations) -> None:
        rank = "#" in selector, "." in selector, selector[:1].isalpha(), next(self._order)
        if may_hide[";".join(map(":".join, declared.items()))]:
            self._hiding.add(re.split("[.#]", selector)[-1])
        ranked = {name: (rank, value) for name, value in declared.items()}
        self._rules.setdefault(selector, {}).update(ranked)

    def _cascade(self, tag: str, attributes: dict[str, str]) -> Declarations:
        declared: Declarations = {}
        if "hidden" in attributes:
            declared["display"] = "none"
        if tag == "table" or (tag == "font" and "size" in attributes):
            declared["font-size"] = "medium"  # tables start afresh in the quirks mode of mail
        if tag == "a" or "color" in attributes or "bgcolor" in attributes:
            declared["color"] = "initial"
        if rules := self._rules:
            names = [f".{name}" for name in attributes.get("class", "").split()]
            if "id" in attributes:
                names.append(f"#{attributes['id']}")
            selectors = "*", tag, *names, *[tag + name for name in names]
            found = [each for it in selectors if it in rules for each in rules[it].items()]
            found.sort(key=itemgetter(1))
            declared |= {name: value for name, (_, value) in found}
        if style := attributes.get("style"):
            declared.update(_declarations(_COMMENT.sub("", style) if "/*" in style else style))
        if tag in ("table", "td", "th"):
            declared.update(dict.fromkeys(("!width", "!max-width"), "auto"))  # they grow to fit
        return declared


def _rules(sheet: str) -> Iterator[tuple[str, str]]:
    """Selectors and declarations, as they apply on a wide screen."""
    opened: list[tuple[str, bool]] = []
    pieces = _BRACE.split(sheet)
    for text, brace in zip(pieces[::2], pieces[1::2], strict=False):
        if brace == "{":
            prelude = text.rpartition(";")[2].strip()
            applies = not opened or opened[-1][1]
            if prelude.startswith("@"):
                applies &= prelude.startswith("@media") and not _OTHER_VIEW.search(prelude)
            opened.append((prelude, applies))
        elif opened:
            prelude, applies = opened.pop()
            if applies and prelude and not prelude.startswith("@"):
                yield prelude, text


def _declarations(block: str) -> Declarations:
    declared = {}
    for name, text in _RELEVANT.findall(block):
        value, important, _ = text.partition("!")
        name = name.removesuffix("-color")
        if name == "font":
            size = _FONT_SIZE.search(value)
            name, value = "font-size", size[1] if size else "medium"
        declared[_IMPORTANT + name if important else name] = value.strip()
    return declared


def _look(declared: Declarations) -> Look:
    if not declared:
        return Look()
    style = declared | {
        name[1:]: value for name, value in declared.items() if name[0] == _IMPORTANT
    }
    display, visibility = style.get("display"), style.get("visibility")
    verdicts = {  # None leaves it to the parent, or to the tag
        PRESENT: False if display == "none" or _out_of_sight(style) else None,
        VISIBLE: {"hidden": False, "collapse": False, "visible": True}.get(visibility or ""),
        LEGIBLE: _legible(style.get("font-size")),
        INKED: _inked(style),
        SEPARATES: None if display in (None, "none") else display not in ("inline", "contents"),
    }
    return Look(
        sum(bit for bit, verdict in verdicts.items() if verdict),
        sum(bit for bit, verdict in verdicts.items() if verdict is False),
    )


def _out_of_sight(style: Declarations) -> bool:
    if _MAY_REMOVE.isdisjoint(style):
        return False

    def at_most(limit: float, *names: str) -> bool:
        lengths = (_LENGTH.fullmatch(style[name]) for name in names if name in style)
        return any(
            float(found[1]) <= (limit if found[2] in ("", "px") else min(limit, 0))
            for found in lengths
            if found
        )

    clipped = "hidden" in (style.get("overflow"), style.get("overflow-y"), style.get("overflow-x"))
    placed = style.get("position") in ("absolute", "fixed")
    return (
        ("opacity" in style and at_most(0, "opacity"))
        or (clipped and at_most(1, "height", "max-height", "width", "max-width"))
        or (placed and at_most(-999, "left", "top"))
        or ("text-indent" in style and at_most(-999, "text-indent"))
    )


def _inked(style: Declarations) -> bool | None:
    color, background = style.get("color", "inherit"), style.get("background")
    if "background-clip" in style or "-webkit-background-clip" in style:
        return True
    if color in _WHITE and background in _WHITE and "background-image" not in style:
        return False
    if color == "inherit":
        return None if background is None or background in _WHITE else True
    return color != "transparent"


def _legible(size: str | None) -> bool | None:
    if size is None or size == "inherit":
        return None
    found = _LENGTH.fullmatch(size)
    if not found:
        return True
    if float(found[1]) == 0:
        return False
    if found[2] in ("em", "%"):
        return None  # a multiple of the parent's size
    return found[2] not in ("px", "pt") or float(found[1]) > 1
