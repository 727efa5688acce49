"""Tells HTML from text that only has a `<` in it, and reads a field that may be either."""

import re
from html.entities import html5

from turbohtml import unescape

from router.pipeline.read.html.visible import visible_text
from router.pipeline.read.passages import one_line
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
_TITLE = re.compile(r"<title(?:\s[^<>]*+|)>([^<]*+)", re.IGNORECASE)
_STATED_CHARSET = re.compile(
    rb"""<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE
)
_CODE_SAMPLE = re.compile(r"<(?:code|pre|tt|kbd)\b", re.IGNORECASE)
_XML_LABEL = re.compile(
    r"<(topics?|labels?|categor(?:y|ies)|tags?|folder|newsgroups|keywords?|genres?|rights"
    r"|copyright)(?:\s[^<>]*+|)(?<!/)>"
    r"(?:[^<]*+<(?!/\1>)|){0,40}+[^<]*+</\1>",
    re.IGNORECASE,
)
_XML_TAG = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)|<[/?]?[^\W\d][^<>]*+>", re.S)


def xml_text(markup: str) -> str:
    """XML of no known kind, in which every element separates words."""
    pieces = (piece.strip() for piece in _XML_TAG.split(_XML_LABEL.sub(" ", markup)) if piece)
    return "\n".join(readable(piece) for piece in pieces if piece)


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


def page_title(markup: str) -> str:
    found = _TITLE.search(markup)
    return one_line(unescape(found[1])) if found else ""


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
