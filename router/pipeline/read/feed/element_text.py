"""The text of one XML element, which may hold text, escaped HTML or markup of its own."""

from collections.abc import Iterator
from html import escape

from lxml import etree

from router.pipeline.read.feed.namespaces import Element, local_name
from router.pipeline.read.html.markup import readable
from router.pipeline.read.mail.transfer import loose_base64
from router.pipeline.read.text.charsets import decode
from router.pipeline.read.text.mojibake import repaired

# Labels, rights and credits, which NITF puts among its text.
_METADATA = frozenset(
    "docdata tobject pubdata revision-history copyrite rights credit distributor series "
    "media-metadata media-object media-producer body.end".split()
)
_NITF_BLOCKS = frozenset("abstract block bq byline dateline fn hl1 hl2 media-caption note".split())


def element_text(element: Element) -> str:
    kind = (element.get("type") or element.get("contenttype") or "").lower()
    if "/" in kind and not kind.startswith("text/") and "xml" not in kind:
        return ""  # an image or the like, in base64
    if len(element):
        is_html = "xml" not in kind or any(name in kind for name in ("html", "svg", "mathml"))
        return readable(repaired("".join(_as_html(element, is_html))), is_html=True)
    text = element.text or ""
    if "base64" in (element.get("mode") or element.get("encoding") or ""):
        text = decode(loose_base64(text.encode()))
    return readable(repaired(text), is_html="html" in kind and "<" in text)


def _as_html(parent: Element, is_html: bool) -> Iterator[str]:
    """Child elements as HTML, without the namespace prefixes that would disguise their tags.

    In XML of another kind, every element separates words.
    """
    for event, element in etree.iterwalk(parent, events=("start", "end", "comment", "pi")):
        name = local_name(element)
        keeps_name = is_html and element is not parent and name not in _NITF_BLOCKS
        tag = "template" if name in _METADATA else name if keeps_name else "div"  # never shown
        if event == "start":
            attributes = "".join(
                f' {key}="{escape(value)}"'
                for key in ("style", "class", "id", "hidden")
                if (value := element.get(key)) is not None
            )
            yield f"<{tag}{attributes}>{escape(element.text or '', quote=False)}"
        elif element is not parent:
            yield f"</{tag}>" if name else ""
            yield escape(element.tail or "", quote=False)
