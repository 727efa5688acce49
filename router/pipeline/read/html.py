"""Tells HTML from text that only has a `<` in it, and gives what is seen of it as lines of text.

turbohtml's own `to_text` joins the words around a block that lies inside an inline element. So
inline elements are unwrapped instead, and each run of text that is left makes a line.
"""

import re
from collections.abc import Iterator
from html.entities import html5
from itertools import count
from operator import itemgetter
from typing import NamedTuple, cast

from turbohtml import Document, Element, Node, Text, parse, unescape
from turbohtml.traverse import NodeFilter, NodeIterator

from router.pipeline.read.limits import Memo
from router.storage.text import UTF8, WESTERN, codec_for, fix_mojibake

_KNOWN = (
    "a|abbr|address|article|aside|b|big|blockquote|body|button|center|cite|code|dd|del|div|dl|dt|"
    "em|figcaption|figure|font|footer|form|h1|h2|h3|h4|h5|h6|head|header|html|i|iframe|ins|kbd|"
    "label|li|main|mark|nav|o:p|ol|p|pre|q|s|script|section|small|span|strike|strong|style|sub|"
    "sup|table|tbody|td|th|time|title|tr|tt|u|ul|video|svg|svg:svg|math|m:math|mml:math"
)
_VOID = "img|br|hr|meta"
HTML_TAG = re.compile(rf"\s*+<(?:{_KNOWN})[\s>]", re.IGNORECASE)
# A lone <BR> or <P> is as likely a ticker symbol in a news story, so it needs company.
HTML_SIGN = re.compile(
    rf"<(?:/(?i:{_KNOWN})\s?>|(?:br|p|hr|li)>|(?i:br|hr) ?/>|!\[CDATA\[|(?i:!doctype html|html>)"
    rf"|(?=[A-Za-z]\w{{0,9}}\s[\sA-Za-z-]{{1,40}}=)(?i:{_KNOWN}|{_VOID})\s"
    r"|(?<=[\w.]<)(?:BR|P)>|(?:BR|P)>(?:\w|[^<]{0,2000}+<(?:BR|P)>))"
)
ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});")
TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")  # colours in logs and cron mail
_PAGE = re.compile(
    r"(?:\s*+<(?:\?xml[^>]*+|!--[^>]*+)>){0,9}\s*+<(?:!doctype\s+html|html|head|body|meta)[\s>]",
    re.IGNORECASE,
)
_STATED_CHARSET = re.compile(
    rb"""<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE
)
_CODE_SAMPLE = re.compile(r"<(?:code|pre|tt|kbd)\b", re.IGNORECASE)


def readable(text: str, is_html: bool = False) -> str:
    """A field that may hold text, HTML, or HTML that was escaped once or twice too often."""
    if "\x1b" in text:
        text = TERMINAL_CODE.sub("", text)
    written, markup = text, ""
    for _ in range(3):
        is_html = is_html or ("<" in text and HTML_SIGN.search(text, text.find("<")) is not None)
        if not (is_html or ("&" in text and ENTITY.search(text, text.find("&")))):
            break
        if markup and _CODE_SAMPLE.search(markup):  # the markup that it shows is its text
            break
        markup = text if is_html else ""
        if is_html and "!" in text and "<![CDATA[" in text:  # one character is quick to find
            text = text.replace("<![CDATA[", "").replace("]]>", "")
        text = visible_text(text) if is_html else ENTITY.sub(_character, text)
        is_html = False
    # Some programs write each byte of UTF-8 as a reference of its own.
    return text if text.isascii() or text is written or "&" not in written else fix_mojibake(text)


def is_page(text: str) -> bool:
    return _PAGE.match(text) is not None


def stated_charset(data: bytes, outer: str | None) -> str | None:
    """The label from outside, unless it is a server's default and the document names its own."""
    if codec_for(outer) not in (None, WESTERN, UTF8) or data.isascii():
        return outer
    found = _STATED_CHARSET.search(data, 0, 4096)
    inner = found[1].decode() if found else None
    return outer if "utf" in (codec_for(inner) or "utf") and outer else inner


def _character(entity: re.Match[str]) -> str:
    name = entity[0][1:]
    return unescape(entity[0]) if name[0] == "#" else html5.get(name, entity[0])


_NOT_TEXT = frozenset("iframe script style template title xml".split())
_FOREIGN = frozenset("svg math svg:svg m:math mml:math".split())
_FOREIGN_NOTES = frozenset("annotation annotation-xml defs desc metadata".split())
_SEPARATING = _FOREIGN.union(
    "html head body address article aside blockquote br caption center dd details dialog dir div "
    "dl dt fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li "
    "main marquee menu nav ol p pre section summary table tbody td tfoot th thead tr ul "
    "audio button canvas embed iframe img input object optgroup option q rt select textarea video "
    "text mi mn mo ms mtext".split()
)
_NEED_CARE = _NOT_TEXT | _FOREIGN | {"pre", "blockquote"}
_USUAL_BLOCKS = "td,br,img,p,div,li,ul,ol,h2,h3,hr,figure,table,input,option,center,html,head,body"
_USUAL_INLINE = "a,span,font,tr,b,tbody,strong,i,em"  # a cell separates words without its row
_PLAIN_ATTRIBUTES = r'(?: ++(?!style|hidden)[a-z-]++(?:="[^"<]*+"|)|)*+ *+/?'
# Most articles have only the usual tags, and no style or comment. These find any other markup.
_NO_USUAL_BLOCK, _NO_USUAL_TAG = (
    re.compile(rf"<(?!/?p>)(?!/[a-z]\w*+>|(?:{tags.replace(',', '|')})(?:>|{_PLAIN_ATTRIBUTES}>))")
    for tags in (_USUAL_BLOCKS, f"{_USUAL_BLOCKS},{_USUAL_INLINE}")
)
_COMMENTS = NodeFilter.SHOW_COMMENT | NodeFilter.SHOW_PROCESSING_INSTRUCTION
_ADDRESS = re.compile(r"<(?=[\w.+-]++(?:@|://))")
_CUT_TAG = re.compile(r"<(?:!--|/?[A-Za-z]+\s+[\w-]+=|/[A-Za-z]*\Z)")
_TITLE_TAG = re.compile(r"<(/?)title\b[^<>]*+>", re.IGNORECASE)
_BREAK = "\r"  # the parser leaves none in the text, where a line feed is only a space


def visible_text(markup: str) -> str:
    """Each line of a <blockquote> starts with `> `, as in plain mail."""
    if not (other := _NO_USUAL_BLOCK.search(markup)):
        page = parse(markup)
    elif _NO_USUAL_TAG.search(markup, other.start()):
        page = _simplified(markup)
    else:
        page = parse(markup).strip_tags(_USUAL_INLINE)
        cast(Element, page.root).normalize()  # joins the texts that a tag had parted
    text = _BREAK.join(page.strings).replace("\n", " ").replace(_BREAK, "\n").strip()
    if other and not text and _TITLE_TAG.findall(markup) == [""]:  # an open one swallows the page
        return visible_text(_TITLE_TAG.sub(" ", markup))
    return text


def _simplified(markup: str) -> Document:
    """With only the elements that separate words, and the text that is read."""
    if markup.rfind("<") >= (end := markup.rfind(">") + 1):  # "a<b" opens no tag
        markup = markup[:end] + _CUT_TAG.split(markup[end:], 1)[0].replace("<", "&lt;")
    page = parse(markup)
    _apply_styles(page)
    unusual = page.strip_tags(_USUAL_INLINE).select(f":not({_USUAL_BLOCKS})")
    tags = {it.tag for it in unusual}
    if any("@" in tag or tag[-1] == ":" for tag in tags) and _ADDRESS.search(markup):
        return _simplified(_ADDRESS.sub("&lt;", markup))  # <ann@example.com>, <https://...>
    for comment in list(NodeIterator(page, _COMMENTS)):
        comment.extract()
    unread = _NOT_TEXT if tags.isdisjoint(_FOREIGN) else _NOT_TEXT | _FOREIGN_NOTES
    for element in unusual:
        if (tag := element.tag) in unread:
            element.extract()
        elif tag not in _SEPARATING:
            element.unwrap()
    cast(Element, page.root).normalize()
    if "pre" in tags or "blockquote" in tags:
        _mark_lines(page)
    return page


def _mark_lines(page: Document) -> None:
    for sample in page.select("pre:not(pre *)"):
        for node in sample.descendants:
            if isinstance(node, Text):
                node.data = node.data.replace("\n", _BREAK)
    for quote in page.select("blockquote:not(blockquote *)"):
        lines = map(str.strip, _BREAK.join(quote.strings).split(_BREAK))
        quote.text = _BREAK.join([f"> {line}" for line in lines if line])


# As much CSS as decides whether text is seen. In doubt, it is. turbohtml's own cascade skips
# `@media`, and tries every rule on every element, which is not linear.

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

    sets: int
    clears: int


# A quick test of CSS, which spares most pages the cascade.
may_hide = Memo[str | None, bool](lambda css: bool(css and _HIDING_SIGN.search(css.lower())))


class Styles:
    """A document's style sheets, asked about one element at a time. Letter case is ignored."""

    def __init__(self, sheets: list[Element]) -> None:
        self._rules: dict[str, dict[str, tuple[Rank, str]]] = {}
        self._order = count()
        self.hiding: set[str] = set()  # the last name in each selector that may hide or separate
        self._looks: dict[tuple[str | None, ...], Look] = {}
        for sheet in sheets:
            if not _OTHER_VIEW.search((sheet.attr("media") or "").lower()):
                for selectors, block in _rules(_COMMENT.sub(" ", sheet.text.lower())):
                    declared = _declarations(block)
                    for selector in selectors.split(",") if declared else ():
                        self._add_rule(selector.strip(), declared)

    def may_hide(self, element: Element) -> bool:
        """Whether a rule of the sheets might hide it, or change whether it separates words."""
        if element.tag in self.hiding or "*" in self.hiding:
            return True
        names = element.attr("class") or "", element.attr("id") or ""
        return any(names) and not self.hiding.isdisjoint(" ".join(names).lower().split())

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

    def _add_rule(self, selector: str, declared: Declarations) -> None:
        selector = _NEEDLESS_STEPS.sub("", _BY_CLASS.sub(r".\1", selector))
        if not _SIMPLE_SELECTOR.fullmatch(selector):
            if ":" in selector or _look(declared).clears:
                return
            # Its last step matches more than it does, so it may reveal text and do nothing else.
            selector = selector.replace(">", " > ").split()[-1]
            if "." not in selector and "#" not in selector:
                declared = {name: declared[name] for name in declared if "display" not in name}
        rank = "#" in selector, "." in selector, selector[:1].isalpha(), next(self._order)
        if may_hide[";".join(map(":".join, declared.items()))]:
            self.hiding.add(re.split("[.#]", selector)[-1])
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
        return Look(0, 0)
    important = {name[1:]: value for name, value in declared.items() if name[0] == _IMPORTANT}
    style = declared | important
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
    def at_most(limit: float, *names: str) -> bool:
        lengths = (_LENGTH.fullmatch(style[name]) for name in names if name in style)
        found = ((float(it[1]), it[2] in ("", "px")) for it in lengths if it)
        return any(size <= (limit if in_pixels else min(limit, 0)) for size, in_pixels in found)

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
    if not (found := _LENGTH.fullmatch(size)):
        return True
    if float(found[1]) == 0:
        return False
    if found[2] in ("em", "%"):
        return None  # a multiple of the parent's size
    return found[2] not in ("px", "pt") or float(found[1]) > 1


def _apply_styles(page: Document) -> None:
    styled, sheets = page.select("[style], [hidden]"), page.select("style")
    suspects = [it for it in styled if may_hide[it.attr("style")] or it.attr("hidden") is not None]
    if not (suspects or any(may_hide[sheet.text] for sheet in sheets)):
        return
    styles = Styles(sheets)
    if styles.hiding:
        own = set(suspects)
        suspects = [it for it in page.iter_elements() if it in own or styles.may_hide(it)]
    settled: set[Node] = set()
    for element in suspects:
        look = styles.look(element)
        if look.clears & SHOWN and element not in settled:
            _drop_hidden_text(element, styles, settled)
        if look.clears & SEPARATES:
            element.tag = "span"
        elif look.sets & SEPARATES and not look.clears & PRESENT and element.tag not in _NEED_CARE:
            element.tag = "div"


def _drop_hidden_text(root: Element, styles: Styles, settled: set[Node]) -> None:
    """A child may undo what hid its parent. Each element visited is added to `settled`."""
    pending: list[tuple[Node, int]] = [(root, SHOWN)]
    while pending:
        node, state = pending.pop()
        if isinstance(node, Text) and state != SHOWN:
            node.data = ""
        elif isinstance(node, Element):
            settled.add(node)
            look = styles.look(node)
            if look.clears & PRESENT:
                settled.update(node.iter_elements())
                node.extract()
            else:
                state = (state | look.sets) & ~look.clears & SHOWN
                pending += [(child, state) for child in node]
