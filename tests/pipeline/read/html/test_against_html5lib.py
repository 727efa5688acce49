"""The HTML reader beside a parser that follows the standard.

It differs on purpose: an open <title> swallows nothing, and <ann@example.com> is no tag.
"""

import email
import re
import tarfile
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from router.pipeline.read.html import visible_text
from tests.support.html_reference import reference_words
from tests.support.needs import shared


def own_words(markup):
    return re.findall(r"\w+", visible_text(markup))


@pytest.mark.parametrize(
    "markup",
    [
        "Vi<!5122-x>ag<! x>r<?>a</>s</ junk>!",
        "a<!-->b<!--->c<!-- -- >no--!>d<!--x-->e",
        "<b>one<i>two</b>three</i> <p>four<p>five</b>six</p>seven</p>eight</br>nine",
        "<ul><li hidden>no<li>one<ul><li>two</ul><dl><dt hidden>no<dd>three</dl>",
        "<table><tr><td>one<td><b>two<tr hidden><td>no<tr><th>three</table>four",
        "<a href=x>one<a href=y>two</a> <h1>three<h2>four</h1>five",
        "<p title='a>b' =x \"y>one<p a=b'c>two<p a = \"c>d\"/>three<img src=a/b/>four",
        "<script>if (a<b) document.write('<p>no</p>')</script>one<style>p>b{}</STYLE\n>two",
        "<html><body>one</body></html><p>two<head><title>no</title></head><p>three",
        "AT&T &amp &ampx &#x41 &#65x &#0; &#x110000; &#146;s &notit; &nosuch; <p>&eacute",
        "1 < 2, 3 <4 and <é> <p>one<![CDATA[no]]>two<!DOCTYPE x>three",
        "<p>one<!-- never closed <p>no",
        "<p>one<script>never closed <p>no",
        "<p>one<a href=",
        "<p>one<span hidden>no",
    ],
)
def test_malformed_markup_gives_the_standards_words(markup):
    assert own_words(markup) == reference_words(markup)


NAMES = "a b blockquote button center dd div dl font h1 h2 i li p pre span ul x-y".split()
PIECES = [
    *(form.format(name) for name in NAMES for form in ("<{}>", "</{}>", "<{} x='>'>")),
    *("<table><tr><td>", "</td></tr></table>", "<br>", "<hr/>", "<img>", "</html>", "<body>"),
    *("<!--", "-->", "<!x>", "<?x>", "</>", "<![CDATA[", "]]>", "< ", "> ", "&amp "),
    *("<script>", "</script>", "<style>no</style>"),
]
HIDING = [f"<{name} hidden>" for name in ("b", "div", "li", "p", "span")]


def numbered(pieces):
    """A word after each piece, so that each can be found again."""
    return "".join(f"{piece}w{number}w" for number, piece in enumerate(pieces)) + "<br>"


def numbers(words):
    return [re.findall(r"w(\d+)w", word) for word in words]


def joined(words):
    return {pair for word in numbers(words) for pair in pairwise(word)}


def shown(words):
    return {number for word in numbers(words) for number in word}


@pytest.mark.slow
@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map(numbered))
def test_tag_soup_shows_the_same_text_and_joins_no_words(markup):
    own, expected = own_words(markup), reference_words(markup)
    assert shown(own) == shown(expected)
    assert joined(own) <= joined(expected)


@settings(max_examples=200)
@pytest.mark.slow
@given(st.lists(st.sampled_from(PIECES) | st.sampled_from(HIDING), max_size=12).map(numbered))
def test_tag_soup_hides_nothing_that_the_standard_shows(markup):
    assert shown(own_words(markup)) >= shown(reference_words(markup))


@pytest.mark.slow
def test_real_mail_gives_the_standards_words():
    with tarfile.open(shared("corpora/spamassassin.tar.gz")) as archive:
        raws = [archive.extractfile(each).read() for each in archive if each.isfile()]
    mails = (email.message_from_bytes(raw) for raw in raws if b"text/html" in raw.lower())
    parts = (it for mail in mails for it in mail.walk() if it.get_content_type() == "text/html")
    pages = [part.get_payload(decode=True).decode("latin-1") for part in parts]
    assert len(pages) == 431
    for page in pages:
        page = re.sub(r"<\w+@[\w.]+>", "", page)
        # The standard moves text that is loose in a table, so the order may differ.
        assert sorted(own_words(page)) == sorted(reference_words(page))
