"""Parses HTML with turbohtml, takes out what is hidden, and gives the rest as lines of text.

turbohtml's own `to_text` joins the words around a block that lies inside an inline element. So
inline elements are unwrapped instead, and each run of text that is left makes a line.
"""

import re
from typing import cast

from turbohtml import Document, Element, Node, Text, parse

from router.pipeline.read.html.css import PRESENT, SEPARATES, SHOWN, Styles, may_hide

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
_USUAL_BLOCKS = "p,br,td,div,img,li,ul,ol,h2,h3,hr,figure,table,input,option,center,html,head,body"
_USUAL_INLINE = "a,b,i,strong,em,span,font,tr,tbody"  # a cell separates words without its row
_PLAIN_ATTRIBUTES = r'(?: ++(?!style|hidden)[a-z-]++(?:="[^"<]*+"|)|)*+ *+/?'
# Most articles have only the usual tags, and no style or comment. The group finds an inline tag.
_USUAL_TAG = f"(?:{_USUAL_BLOCKS}|({_USUAL_INLINE}))".replace(",", "|")
_USUAL_MARKUP = re.compile(rf"[^<]*+(?:<(?:/[a-z]|{_USUAL_TAG}{_PLAIN_ATTRIBUTES}>)[^<]*+|)*+")
_COMMENTS = "//comment() | //processing-instruction()"
_ADDRESS = re.compile(r"<(?=[\w.+-]++(?:@|://))")
_CUT_TAG = re.compile(r"<(?:!--|/?[A-Za-z]+\s+[\w-]+=|/[A-Za-z]*\Z)")
_TITLE_TAG = re.compile(r"<(/?)title\b[^<>]*+>", re.IGNORECASE)
_BREAK = "\r"  # the parser leaves none in the text, where a line feed is only a space


def visible_text(markup: str) -> str:
    """Each line of a <blockquote> starts with `> `, as in plain mail."""
    if markup.rfind("<") >= (end := markup.rfind(">") + 1):  # "a<b" opens no tag
        markup = markup[:end] + _CUT_TAG.split(markup[end:], 1)[0].replace("<", "&lt;")
    tags: set[str] = set()
    if usual := _USUAL_MARKUP.fullmatch(markup):
        page = parse(markup).strip_tags(_USUAL_INLINE) if usual[1] else parse(markup)
    else:
        page = parse(markup, positions=False)
        _apply_styles(page)
        unusual = page.strip_tags(_USUAL_INLINE).select(f":not({_USUAL_BLOCKS})")
        tags = {it.tag for it in unusual}
        if any("@" in tag or tag[-1] == ":" for tag in tags) and _ADDRESS.search(markup):
            return visible_text(_ADDRESS.sub("&lt;", markup))  # <ann@example.com>, <https://...>
        _unwrap(page, unusual, has_foreign=not tags.isdisjoint(_FOREIGN))
    cast(Element, page.root).normalize()
    if "pre" in tags or "blockquote" in tags:
        _mark_lines(page)
    text = _BREAK.join(page.strings).replace("\n", " ").replace(_BREAK, "\n").strip()
    if not text and _TITLE_TAG.findall(markup) == [""]:  # an open <title> swallows the page
        return visible_text(_TITLE_TAG.sub(" ", markup))
    return text


def _unwrap(page: Document, elements: list[Element], has_foreign: bool) -> None:
    """Leaves only the elements that separate words, and the text that is read."""
    for comment in cast(list[Node], page.xpath(_COMMENTS)):
        comment.extract()
    for element in elements:
        if (tag := element.tag) in _NOT_TEXT or (has_foreign and tag in _FOREIGN_NOTES):
            element.extract()
        elif tag not in _SEPARATING:
            element.unwrap()


def _mark_lines(page: Document) -> None:
    for sample in page.select("pre:not(pre *)"):
        for node in sample.descendants:
            if isinstance(node, Text):
                node.data = node.data.replace("\n", _BREAK)
    for quote in page.select("blockquote:not(blockquote *)"):
        lines = map(str.strip, _BREAK.join(quote.strings).split(_BREAK))
        quote.text = _BREAK.join([f"> {line}" for line in lines if line])


def _apply_styles(page: Document) -> None:
    styled = page.select("[style], [hidden], style")
    sheets = [it for it in styled if it.tag == "style"]
    suspects = [it for it in styled if may_hide[it.attr("style")] or it.attr("hidden") is not None]
    if not (suspects or any(may_hide[sheet.text] for sheet in sheets)):
        return
    styles = Styles(sheets)
    if styles.has_hiding_rules:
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
