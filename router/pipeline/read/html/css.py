"""As much CSS as decides whether text is seen. In doubt, it is.

No parser works out what is visible, and tinycss2 alone takes longer than all of our HTML reading.
"""

import re
from collections.abc import Iterator
from itertools import count
from operator import itemgetter

from router.pipeline.read.html.tags import INKED, LEGIBLE, PRESENT, SEPARATES, VISIBLE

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
_ATTRIBUTE = re.compile(r"""([^\s=/"']++)(?:\s*+=\s*+(?:"([^"]*+)"?|'([^']*+)'?|(\S*+)))?""")
_NAME = re.compile(r"[<>\s/]")
_LENGTH = re.compile(r"(-?\d{0,9}\.?\d{1,9})([a-z%]*)")
_FONT_SIZE = re.compile(r"(?:^|\s)(0(?=[\s/])|[\d.]{1,9}[a-z%]+)")
_MAY_REMOVE = frozenset(
    ("opacity", "overflow", "overflow-x", "overflow-y", "position", "text-indent")
)
_WHITE = ("#fff", "#ffffff", "white")
_SETS = 0xFF
_IMPORTANT = "!"  # prefixed to the name of an important declaration


class Styles:
    """A document's style sheets, asked about one tag at a time. All text is in lower case."""

    def __init__(self) -> None:
        self._rules: dict[str, dict[str, tuple[Rank, str]]] = {}
        self._order = count()

    def look(self, tag: str) -> int:
        """The state bits that the opening tag sets, and eight bits higher those that it clears."""
        attributes = {
            name: a or b or c
            for name, a, b, c in reversed(_ATTRIBUTE.findall(tag, 1, len(tag) - 1))
        }
        name = _NAME.split(tag, 2)[1]
        look = _look(self._cascade(name, attributes))
        if name not in ("div", "p"):
            look &= ~(SEPARATES << 8)  # list items and cells set inline still have margins
        # A page may be hidden until a script shows it.
        return look & _SETS if name in ("html", "head", "body") else look

    def add(self, tag: str, sheet: str) -> None:
        if _OTHER_VIEW.search(tag):
            return
        for selectors, block in _rules(_COMMENT.sub(" ", sheet)):
            declared = _declarations(block)
            for selector in map(str.strip, selectors.split(",") if declared else ()):
                self._add_rule(_NEEDLESS_STEPS.sub("", _BY_CLASS.sub(r".\1", selector)), declared)

    def _add_rule(self, selector: str, declared: Declarations) -> None:
        if _SIMPLE_SELECTOR.fullmatch(selector):
            self._keep(selector, declared)
        elif ":" not in selector and not _look(declared) >> 8:
            # Its last step matches more than it does, so it may reveal text and do nothing else.
            last = selector.replace(">", " > ").split()[-1]
            if "." not in last and "#" not in last:
                declared = {name: declared[name] for name in declared if "display" not in name}
            self._keep(last, declared)

    def _keep(self, selector: str, declared: Declarations) -> None:
        rank = "#" in selector, "." in selector, selector[:1].isalpha(), next(self._order)
        ranked = {name: (rank, value) for name, value in declared.items()}
        self._rules.setdefault(selector, {}).update(ranked)

    def _cascade(self, tag: str, attributes: dict[str, str]) -> Declarations:
        """Every attribute that counts here must be in `ATTRIBUTES_OF_STYLE`."""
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


def _look(declared: Declarations) -> int:
    if not declared:
        return 0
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
    return sum(
        bit if is_set else bit << 8 for bit, is_set in verdicts.items() if is_set is not None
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
