"""The words of HTML by html5lib, which follows the standard's parser and shares no code with ours.

Of CSS it knows only the `hidden` attribute.
"""

import re

import html5lib

# From the standard's rendering section: what is not displayed, and what is not inline text.
_NOT_DISPLAYED = set("head iframe script style template title xml".split())
_SEPARATE = set(
    "address article aside audio blockquote br button canvas caption center dd details dialog dir "
    "div dl dt embed fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr "
    "iframe img input legend li main marquee menu nav object ol optgroup option p pre q rt section "
    "select summary svg table td textarea th tr ul video".split()
)


def reference_text(markup):
    pieces, pending = [], [html5lib.parse(markup, namespaceHTMLElements=False)]
    while pending:
        node = pending.pop()
        if isinstance(node, str):
            pieces.append(node)
            continue
        pending.append(node.tail or "")
        if isinstance(node.tag, str) and "hidden" not in node.attrib:
            name = node.tag.rpartition("}")[2]
            gap = " " * (name in _SEPARATE)
            inside = [] if name in _NOT_DISPLAYED else [*reversed(node), node.text or ""]
            pending += [gap, *inside, gap]
    return "".join(pieces)


def reference_words(markup):
    return re.findall(r"\w+", reference_text(markup))
