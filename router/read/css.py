"""As much CSS as decides whether text is seen. In doubt, it is."""

import re
from collections.abc import Iterator
from typing import NamedTuple

Declarations = dict[str, str]

_RELEVANT = re.compile(
    r"(?:^|;)\s*+(display|visibility|opacity|font-size|font|(?:max-)?(?:height|width)"
    r"|overflow(?:-[xy])?|position|left|top|text-indent|color|(?:-webkit-)?background-clip)"
    r"\s*+:([^;]*+)"
)
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_SHEET = re.compile(
    r"<!--(?:-?>|.*?(?:-->|\Z))|<style\b([^>]*+)>?(.*?)(?:</style|\Z)", re.DOTALL | re.IGNORECASE
)
_BRACE = re.compile(r"([{}])")
_OTHER_VIEW = re.compile(r"max-|print|prefers|speech|not ")
_SIMPLE_SELECTOR = re.compile(r"[\w-]*+(?:[.#][\w-]++)?")
_ATTRIBUTE = re.compile(r"""([^\s=/"']++)(?:\s*+=\s*+(?:"([^"]*+)"?|'([^']*+)'?|(\S*+)))?""")
_LENGTH = re.compile(r"(-?\d{0,9}\.?\d{1,9})([a-z%]*)")
_FONT_SIZE = re.compile(r"(?:^|\s)(0(?=[\s/])|[\d.]{1,9}[a-z%]+)")
_IMPORTANT = "!"  # prefixed to the name of an important declaration


class Look(NamedTuple):
    """What an element's own style says. None leaves it to the parent, or to the tag."""

    removed: bool = False  # nothing inside can show again
    visible: bool | None = None
    legible: bool | None = None  # by font size
    inked: bool | None = None  # by colour
    separates: bool | None = None


class Styles:
    """A document's style sheets, asked for one element at a time."""

    def __init__(self, html: str) -> None:
        self._rules: dict[str, Declarations] = {}
        self._looks: dict[tuple[str, str], Look] = {}
        if re.search("<[sS][tT][yY]", html):
            for attributes, sheet in _SHEET.findall(html):
                if not _OTHER_VIEW.search(attributes.lower()):
                    self._add(_COMMENT.sub(" ", sheet).lower())

    def look(self, tag: str, attributes: str) -> Look:
        known = self._looks.get((tag, attributes))
        if known is None:
            known = self._looks[tag, attributes] = _look(self._cascade(tag, attributes.lower()))
        return known

    def _add(self, sheet: str) -> None:
        for selectors, block in _rules(sheet):
            declared = _declarations(block)
            for selector in map(str.strip, selectors.split(",") if declared else ()):
                if _SIMPLE_SELECTOR.fullmatch(selector):
                    self._rules.setdefault(selector, {}).update(declared)
                elif ":" not in selector and not _hides(_look(declared)):
                    # Its last step matches more than it does, so it may only reveal.
                    last = selector.replace(">", " ").split()[-1]
                    self._rules.setdefault(last, {}).update(declared)

    def _cascade(self, tag: str, text: str) -> Declarations:
        attributes = {name: a or b or c for name, a, b, c in reversed(_ATTRIBUTE.findall(text))}
        declared: Declarations = {}
        if "hidden" in attributes:
            declared["display"] = "none"
        if tag == "table" or (tag == "font" and "size" in attributes):
            declared["font-size"] = "medium"  # tables start afresh in the quirks mode of mail
        if tag == "a" or "color" in attributes:
            declared["color"] = "initial"
        if self._rules:
            names = [f".{name}" for name in attributes.get("class", "").split()]
            names.append(f"#{attributes.get('id')}")
            for selector in ("*", tag, *names, *(tag + name for name in names)):
                declared.update(self._rules.get(selector, ()))
        if style := attributes.get("style"):
            declared.update(_declarations(_COMMENT.sub("", style) if "/*" in style else style))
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
    display, visibility, color = style.get("display"), style.get("visibility"), style.get("color")
    painted = "background-clip" in style or "-webkit-background-clip" in style
    return Look(
        removed=display == "none" or _out_of_sight(style),
        visible={"hidden": False, "collapse": False, "visible": True}.get(visibility or ""),
        legible=_legible(style.get("font-size")),
        inked=None if color in (None, "inherit") else painted or color != "transparent",
        separates=None if display in (None, "none") else display not in ("inline", "contents"),
    )


def _out_of_sight(style: Declarations) -> bool:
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


def _hides(look: Look) -> bool:
    return look.removed or False in (look.visible, look.legible, look.inked)
