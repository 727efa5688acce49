"""HTML's tags: how to find them in one linear pass, and what they do to words."""

import re


def _tags(names: str) -> frozenset[str]:
    return frozenset(names.split())


BLOCKS = _tags(
    "address article aside blockquote body button caption center dd details dialog dir div dl dt "
    "fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr html legend li "
    "main marquee menu nav ol p pre section summary table tbody td tfoot th thead tr ul"
)
VOID = _tags("area base basefont br col embed frame hr img input link meta param source track wbr")
SEPARATING = BLOCKS | _tags(
    "audio br canvas embed iframe img input object optgroup option q rt select svg text textarea "
    "video"
)
HTML_TAGS = BLOCKS | _tags(
    "a abbr b big cite code del em font head i iframe ins kbd mark s script small span strike "
    "strong style sub sup time title tt u"
)

# Every choice below runs to its end or to the end of the text, and so never backtracks. The empty
# last choices in possessive groups avoid a fault in `re` before Python 3.11.5.
_ATTRIBUTES = r"""[^>=]*+(?:="[^"]*+"[^>=]*+|=\s*+(?:'[^']*+'|"[^"]*+"|)[^>=]*+|)*+"""
_UNSEEN = "|".join(
    rf"[{name[0]}{name[0].upper()}](?i:{name[1:]})(?=[\s>])[^>]*+(?<!/)>"
    rf"[^<]*+(?:<(?!(?i:/{name}{also}))[^<]*+|)*+"
    for name, also in (
        ("style", r"|/head|body[\s>]"),  # these three are sometimes left open
        ("title", r"|/head|body[\s>]"),
        ("xml", r"|/head|body[\s>]"),
        ("script", ""),
        ("template", ""),
        ("iframe", "|[a-z/]"),
    )
)
_COMMENT = r"!--(?:-?>|[^-]*+(?:-(?!-!?>)[^-]*+|)*+(?:--!?>|))"
_DECLARATION = r"[!?](?=[A-Za-z\[-])[^>]*+>?"
_NAME = r"[A-Za-z][\w:.-]*+(?![@+])(?!(?<=:)//)"  # <ann@example.com> and <https://...> are text
_NO_TEXT = f"{_COMMENT}|{_DECLARATION}|{_UNSEEN}"

NAMED = re.compile(rf"<(?:{_NO_TEXT}|/?({_NAME}){_ATTRIBUTES}>?)", re.ASCII)
DETAILED = re.compile(rf"<(?:{_NO_TEXT}|(/?)({_NAME})({_ATTRIBUTES})>?)", re.ASCII)
