import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.pipeline.read.html import readable, visible_text
from tests.support.reading import spaced


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<b>wa</b><SPAN lang=x>re</SPAN><o:p></o:p>hou<!-- x -->s<wbr>e", "warehouse"),
        (
            "a<BR>b<hr/>c<p>d</p>e<table><td>f<th>g<li>h<h2>i</h2>j<img src=x>k",
            "a b c d e f g h i j k",
        ),
        ("<select><option>a<option>b</select><button>c</button>d", "a b c d"),
        ("<a title=\"x > y\" href='>'>link</a> <a title=it's>too</a>", "link too"),
        (
            "caf&eacute; caf&#233; caf&#xE9; caf&eacute a&nbsp;b &lt;p&gt;",
            "café café café café a b p",
        ),
        ("1 < 2 and 3<4 <b>x</b> a<b", "1 2 and 3 4 x a b"),
        (
            "mail <ann@example.com> or <https://x.example>",
            "mail ann example com or https x example",
        ),
        ("<head><title>t</title><style>p{a:b}</style></head>x", "x"),
        ("<head><title/></head><body>x", "x"),
        ("<title>never closed<p>x", "never closed x"),
        ('<SCRIPT>a<b; "</p>"</SCRIPT >x<script src="a"></script> y', "x y"),
        ("<template><p>t</p></template><noscript>x</noscript><iframe>no</iframe>", "x"),
        (
            "<!--[if mso]>a<![endif]--><!--[if !mso]><!-->x<!--<![endif]--> <!-->y<!-- -- > --> ",
            "x y",
        ),
        ("<!DOCTYPE html><?xml:namespace prefix=o /><![if x]>x<![endif]>", "x"),
        ('<p>cut</p><a href="http://sho', "cut"),
        ("<span style='display:block'>a</span><span>b</span>", "a b"),
        ("<div style='display:inline'>a</div>b", "ab"),
        ("<ul><li style='display:inline'>a<li style='display:inline'>b</ul>", "a b"),
        ("<style>.x span{display:block}</style><span>a</span><span>b</span>", "ab"),
        ("<style>body p[class='a']{display:none}</style><p class=a>x<p>y", "y"),
        ("wa<?php x ?>re<x-y>hou</x-y>se<template hidden>no</template>", "warehouse"),
        ("<b>a<div>b</div>c</b><pre>d<br>e</pre>", "a b c d e"),
        ("&#" + "9" * 5000 + ";x", "x"),
    ],
)
def test_tags_separate_or_join_words(markup, expected):
    assert spaced(visible_text(markup)) == expected


@pytest.mark.parametrize(
    "attributes",
    [
        "hidden",
        'class="x" hidden="hidden"',
        'style="DISPLAY : None !important"',
        "style=display:none",
        "style='color:red;\n visibility:hidden'",
        'style="opacity:0.0"',
        'style="font-size:0"',
        'style="font-size: 1px"',
        'style="font:0/0 a"',
        'style="max-height:0px;overflow:hidden"',
        'style="color:transparent"',
        'style="color:#FFF;background-color:#ffffff"',
        'style="position:absolute;left:-9999px"',
        'style="display:/* x */none"',
        'style="font-family:&quot;A&quot;;display:none"',
        'class="a Gone"',
        "id=away",
    ],
)
def test_hidden_text_is_dropped(attributes):
    sheet = "<style>/* x */ p, .gone{display:none} div#away{visibility:hidden}</style>"
    sheet = sheet if "Gone" in attributes or "away" in attributes else ""
    markup = f"{sheet}before <div {attributes}>x<div>y</div><b>z</b></div> after"
    assert spaced(visible_text(markup)) == "before after"


@pytest.mark.parametrize(
    "markup",
    [
        '<div style="font-size:0">x<div style="font-size:14px">seen</div>x</div>',
        '<style>.a p{font-size:9pt}</style><div class=a style="font-size:0"><p>seen</p></div>',
        '<div style="font-size:0"><font size=2>seen</font><i style="font-size:2em">x</i></div>',
        '<p style="visibility:hidden">x <b style="visibility:visible">seen</b> x</p>',
        '<p style="display:none"><b style="display:block">x</b></p>seen',
        "se<span hidden>x<br></span>en",
        '<img style="display:none"><input hidden><span style="display:none"></span>seen',
        "<p hidden>x<p>seen",
        "<p hidden>x<div>seen</div>",
        "<ul><li hidden>x<ul><li>x</ul><li>seen</ul>",
        "<table><tr><td hidden><table><tr><td>x</table>x<td>seen</table>",
        "<table><tr hidden><td>x<tr><td>seen</table>",
        "<table><tr><td><span hidden>x</td><td>seen</td></tr></table>",
        "<h1 hidden>x</h2>seen",
        '<p aria-hidden="true" data-x="hidden" title="display:none">seen</p>',
        '<p style="opacity:0.5;font-size:0.9em;overflow:hidden;line-height:0;mso-hide:all">seen',
        '<p style="height:0">seen',
        '<p title=">" hidden>x</p><a href="a">se</a>en<br>',
        '</a x="<p title="><p hidden>">x</p>seen',
        '<table><td style="max-width:0;overflow:hidden">seen</table>',
        '<div style="color:#fff;background:#fff"><p style="background:navy">seen</p></div>',
        '<p style="color:#fff;background-color:#000">seen',
        '<p style="display:none;display:block">seen',
        '<p style="background-color:transparent;display:block">seen',
        '<p style="color:transparent;background-clip:text">seen',
        '<body style="opacity:0">seen',
        "<style>@media (max-width:600px){.a{display:none}}</style><p class=a>seen",
        "<style media=print>p{display:none}</style><p>seen",
        "<style>.a{display:none} @media screen{.a{display:block}}</style><p class=a>seen",
        "<style>.a{display:none} .b{display:block}</style><p class='b a'>seen",
        "<style>#b{display:block} p.a{display:none}</style><p class=a id=b>seen",
        "<style>.b{display:block} .a{display:none}</style><p class='a b'>x<p>seen",
        "<style>.a{display:none}</style><p class=a style='display:block'>seen",
        "<style>.b .a, .a:hover{display:none}</style><p class=a>seen",
        "<!--[if mso]><style>p{display:none}</style><![endif]--><p>seen",
        "<i hidden>x</i>" + "<div>" * 40_000 + "seen",
        "<table><td>" * 10_000 + "seen",
        "<div hidden>" * 10_000 + "</div>" * 10_000 + "seen",
    ],
    ids=lambda markup: markup[:60],
)
def test_visible_text_inside_or_beside_hidden_text_is_kept(markup):
    assert spaced(visible_text(markup)) == "seen"


@pytest.mark.parametrize(
    "text",
    ["<ABC Corp> and <BR> rose", "AT&T; R&D, a<b>c", "Vec<T> in ?a=1&copy=2", "the <div> element"],
)
def test_text_with_brackets_is_not_taken_for_html(text):
    assert readable(text) == text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("one<br>two", "one two"),
        ("one<BR> two", "one two"),
        ("ONE<BR>TWO<BR>", "ONE TWO"),
        ('see <img src="a.png"> it', "see it"),
        ("&lt;p&gt;cr&amp;egrave;me&lt;/p&gt;", "crème"),
        ("&amp;lt;p&amp;gt;cr&amp;amp;egrave;me&amp;lt;/p&amp;gt;", "crème"),
        ("<![CDATA[wrapped]]>", "wrapped"),
        ("<p>Write <code>&lt;/b&gt;</code></p>", "Write b"),
    ],
)
def test_a_field_is_unescaped_as_often_as_it_was_escaped(text, expected):
    assert spaced(readable(text)) == expected


def elements(children):
    def build(tag, hidden, inside):
        gap = " " if tag in ("div", "section") else ""
        markup = f"<{tag}{' hidden' * hidden}>{''.join(m for m, _ in inside)}</{tag}>"
        return markup, "" if hidden else gap + "".join(text for _, text in inside) + gap

    tags = st.sampled_from(["div", "section", "span", "b", "x-y"])
    return st.builds(build, tags, st.booleans(), st.lists(children, max_size=4))


@pytest.mark.slow
@given(st.recursive(st.text("aé ", max_size=3).map(lambda text: (text, text)), elements))
def test_hidden_elements_go_and_blocks_separate_at_any_depth(tree):
    markup, expected = tree
    assert spaced(visible_text(markup)) == spaced(expected)


def test_a_quote_is_marked_as_in_plain_mail():
    markup = (
        "<div>New</div><div class=gmail_quote>Ann wrote:<blockquote style='display:block'>"
        "Old<br>lines<blockquote>Older</blockquote></blockquote></div>Last"
    )
    lines = list(filter(None, visible_text(markup).split("\n")))
    assert lines == ["New", "Ann wrote:", "> Old", "> lines", "> Older", "Last"]


def test_outlooks_header_block_keeps_its_lines_inside_a_table():
    markup = "<table><td>New<hr><div><b>From:</b> Ann<br><b>Sent:</b> Monday</div>Old</table>"
    lines = list(filter(None, visible_text(markup).split("\n")))
    assert lines == ["New", "From: Ann", "Sent: Monday", "Old"]
