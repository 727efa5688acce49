"""Tells HTML from text that only has a `<` in it, and gives what is seen of it as lines of text.

turbohtml's own `to_text` joins the words around a block that lies inside an inline element. So
inline elements are unwrapped instead, and each run of text that is left makes a line.
"""

import re
from html.entities import html5
from typing import cast

from turbohtml import Document, Element, Node, Text, parse, unescape

from router.pipeline.read.html.css import PRESENT, SEPARATES, SHOWN, Styles, may_hide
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


def readable(text: str, *, is_html: bool = False) -> str:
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
