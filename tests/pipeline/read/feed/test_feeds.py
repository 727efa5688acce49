import json

import pytest

from router.errors import RouterError
from router.pipeline.read.split import split, split_feed, split_many
from tests.support.reading import READER, body, read, spaced

ADDRESS = "https://news.example/feeds/all?a=1&b=2"
NAMESPACES = (
    'xmlns:content="http://purl.org/rss/1.0/modules/content/" '
    'xmlns:media="http://search.yahoo.com/mrss/" xmlns:dc="http://purl.org/dc/elements/1.1/"'
)


def rss(*items):
    inside = "".join(f"<item>{item}</item>" for item in items)
    return f"<rss {NAMESPACES}><channel><title>Daily</title>{inside}</channel></rss>"


def atom(*entries):
    inside = "".join(f"<entry>{entry}</entry>" for entry in entries)
    return f'<feed xmlns="http://www.w3.org/2005/Atom"><title>Daily</title>{inside}</feed>'


RSS = rss(
    *(
        f"<guid>{n}</guid><title>T{n}</title><description>B{n}</description><link>/{n}</link>"
        "<pubDate>today</pubDate><dc:creator>Ann</dc:creator><category>label</category>"
        for n in "12"
    )
)
ATOM = atom(
    *(
        f'<id>{n}</id><title>T{n}</title><summary>B{n}</summary><link rel="edit" href="/e"/>'
        f'<link href="/{n}"/><updated>today</updated><author><name>Ann</name></author>'
        "<source><title>Daily</title><subtitle>Daily</subtitle></source>"
        for n in "12"
    )
)
RDF = (
    f'<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" {NAMESPACES} '
    'xmlns="http://purl.org/rss/1.0/"><channel><title>Daily</title></channel>'
    + "".join(
        f'<item r:about="{n}"><title>T{n}</title><description>B{n}</description><link>/{n}</link>'
        "<dc:date>today</dc:date><dc:creator>Ann</dc:creator><dc:subject>label</dc:subject></item>"
        for n in "12"
    )
    + "</r:RDF>"
)
JSON_FEED = json.dumps(
    {
        "version": "https://jsonfeed.org/version/1.1",
        "title": "Daily",
        "items": [
            {"id": n, "title": f"T{n}", "content_html": f"B{n}", "url": f"/{n}", "tags": ["label"]}
            | {"date_published": "today", "authors": [{"name": "Ann"}]}
            for n in "12"
        ],
    }
)
FEEDS = pytest.mark.parametrize(
    "feed", [RSS, ATOM, RDF, JSON_FEED], ids=["rss", "atom", "rdf", "json"]
)


@FEEDS
@pytest.mark.parametrize("codec", [None, "utf-8", "utf-8-sig", "utf-16"])
def test_a_document_is_many_messages(feed, codec):
    items = split(feed.encode(codec) if codec else feed)
    assert [(m.id, m.title, m.body, m.link, m.date, m.sender_name) for m in map(read, items)] == [
        (n, f"T{n}", f"B{n}", f"/{n}", "today", "Ann") for n in "12"
    ]
    assert [split(item) for item in items] == [[item] for item in items]


@FEEDS
def test_a_polled_item_knows_its_feed(feed):
    items = split_feed(feed.encode(), ADDRESS, None)
    assert [(m.feed, m.link) for m in map(read, items)] == [
        (ADDRESS, f"https://news.example/{n}") for n in "12"
    ]


@FEEDS
def test_an_unsplit_document_is_read_as_one_text(feed):
    assert body(feed) == "T1 B1 T2 B2"


@pytest.mark.parametrize(
    "feed", [rss(), atom(), '{"version": "https://jsonfeed.org/", "items": []}']
)
def test_an_empty_feed_is_a_message_with_no_words(feed):
    assert split(feed) == [feed]
    assert (read(feed).title, read(feed).body) == ("", "")
    assert split_feed(feed.encode(), ADDRESS, None) == []


@pytest.mark.parametrize(
    "raw", [b"", "", "text", b"<p>page</p>", b"\xff\xfe", '{"items": [{"title": "a"}, {}]}', None]
)
def test_anything_else_is_left_whole(raw):
    assert split(raw) == [raw]


@pytest.mark.parametrize(
    "item",
    [
        "<content:encoded><![CDATA[<p>wheat <b>fe</b>ll</p>]]></content:encoded>",
        "<description>wheat…</description><content:encoded>wheat fell</content:encoded>",
        "<description>wheat</description><content:encoded>fell</content:encoded>",
        "<media:group><media:description>wheat fell</media:description></media:group>",
        "<media:content><media:description>wheat fell</media:description></media:content>",
        "<itunes:summary>wheat fell</itunes:summary>",
        "<dc:description>wheat fell</dc:description>",
        "<description><p>wheat</p><p>fell</p></description>",
        "<description><![CDATA[&lt;p&gt;wheat&amp;nbsp;fell&lt;/p&gt;]]></description>",
        "<description>wheat&nbsp;& fell\x0b&#2;</description>",
        "<description>wheat<br>fell <img src=a></description>",
        "<description>wheat < fell</description><link>?a&b</link></b>",
        "<description>wheat fell",
        '<content type="xhtml"><h:p xmlns:h="h">wh<h:b>eat</h:b></h:p>fe<!---->ll</content>',
        '<content type="xhtml"><div>wheat<br/>fell<p style="display:none">x</p></div></content>',
        '<content type="text/html" mode="base64">PHA+d2hlYXQgZmVsbDwvcD4=</content>',
        '<content type="html">&lt;x-card&gt;wheat fell&lt;/x-card&gt;</content>',
        '<summary>wheat fell</summary><content type="image/png">iVBORw0K</content>',
        "<yandex:full-text>wheat fell</yandex:full-text>",
        '<description>wheat</description><x:fullitem xmlns:x="urn:x">fell</x:fullitem>',
        '<ad:summary xmlns:ad="urn:ads">buy</ad:summary><description>wheat fell</description>',
        '<description xmlns="urn:ads">buy</description><description>wheat fell</description>',
        "<ad:description>buy</ad:description><ad:item/><description>wheat fell</description>",
        '<job:description xmlns:job="urn:jobs">wheat fell</job:description>',
        '<summary>wheat</summary><c:encoded xmlns:c="http://purl.org/rss/1.0/modules/content/">'
        "fell</c:encoded>",
        "<description>wh\x08e&#2;at\x0cfe&#x01;ll</description>",
        "<description><![CDATA[wh\0eat]]>&#12;\x1b[1mfell</description>",
        "<description>wheat&lt;svg>&lt;desc>x&lt;/desc>&lt;text>fell&lt;/text>&lt;/svg></description>",
        "<description><![CDATA[wheat<math><semantics><mi>fell</mi><annotation>x</annotation>"
        "</semantics></math>]]></description>",
        '<content type="xhtml"><div>wheat<s:svg xmlns:s="s"><s:title>x</s:title><s:metadata>x'
        "</s:metadata></s:svg>fell</div></content>",
    ],
)
@pytest.mark.parametrize("wrap", [rss, atom])
def test_text_is_found_wherever_feeds_put_it(item, wrap):
    document = wrap(item, "<title>next</title>")
    first, second = split(document)
    assert (body(first), read(second).title, read(second).body) == ("wheat fell", "next", "")
    assert read(wrap(item)).id == read(first).id


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("caf&#195;&#169; voil&#xC3;&#xA0;", "café voilà"),
        ("caf&amp;#195;&amp;#169; l&amp;#226;&amp;#128;&amp;#153;an", "café l’an"),
        ("caf&Atilde;&copy;", "café"),
        ("&#208;&#180;&#208;&#190;&#208;&#188;", "дом"),
        ("caf&#195;&#169; — thé", "café — thé"),
        ("c&#156;ur", "cœur"),
        ("N&#195;O «&#160;caf&#233;&#160;»", "NÃO « café »"),
    ],
)
def test_references_to_bytes_are_read_as_the_characters_meant(written, expected):
    assert read(rss(f"<title>{written}</title>")).title == expected


def test_an_extension_gives_neither_items_nor_the_link():
    feed = rss('<ad:link xmlns:ad="urn:ads">/buy</ad:link><link>/story</link>')
    feed = feed.replace("<item>", '<ad:item xmlns:ad="urn:ads"><title>x</title></ad:item><item>')
    assert [read(item).link for item in split(feed)] == ["/story"]


@FEEDS
def test_links_are_relative_to_where_redirects_led(feed):
    first = read(split_feed(feed.encode(), ADDRESS, None, "https://moved.example/feed")[0])
    assert (first.feed, first.link) == (ADDRESS, "https://moved.example/1")


@pytest.mark.parametrize("tag", ["item", "entry"])
def test_bare_items(tag):
    item = f"<{tag}><title>T</title><content:encoded>B</content:encoded></{tag}>"
    assert (read(item).title, read(item).body) == ("T", "B")
    assert [body(each) for each in split(item + item)] == ["B", "B"]


def test_a_truncated_or_doubled_document_keeps_its_items():
    cut = rss("<title>a</title>", "<description><![CDATA[cut sho")[
        : -len("</item></channel></rss>")
    ]
    assert [spaced(m.title + m.body) for m in map(read, split(cut))] == ["a", "cut sho"]
    assert len(split(f"{RSS}\n<?xml version='1.0'?>{RSS}")) == 4


def test_an_item_is_the_same_bytes_whatever_else_changes():
    later = RSS.replace("<item>", "<lastBuildDate>x</lastBuildDate><item/><item>", 1)
    assert split(later)[1:] == split(RSS)


def test_entities_are_neither_expanded_nor_fetched(tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("secret")
    doctype = (
        f'<!DOCTYPE rss SYSTEM "{secret.as_uri()}" [<!ENTITY a "ha ]> ha"><!ENTITY b "&a;&a;">'
        f'<!-- it\'s --><!ENTITY c SYSTEM "{secret.as_uri()}">]>'
    )
    assert body(doctype + rss("<description>one &b; &c; caf&eacute;</description>")) == "one café"
    assert "secret" not in body(f"<?xml version='1.0'?>{doctype}<note>one &c;</note>")


def test_links_follow_xml_base():
    feed = ATOM.replace("<feed ", '<feed xml:base="/blog/" ').replace('"/1"', '"one"')
    assert read(split_feed(feed.encode(), ADDRESS, None)[0]).link == "https://news.example/blog/one"


@pytest.mark.parametrize(("stated", "served"), [("", "koi8-r"), ("koi8-r", "iso-8859-1")])
def test_the_served_charset_is_a_hint(stated, served):
    declaration = f'<?xml version="1.0" encoding="{stated}"?>' if stated else ""
    raw = (declaration + rss("<title>Дом</title>")).encode("koi8_r")
    assert read(split_feed(raw, ADDRESS, served)[0]).title == "Дом"


def test_warnings_before_a_polled_feed_are_skipped():
    assert len(split_feed(b"<b>Warning</b>: x\n" + RSS.encode(), ADDRESS, None)) == 2


@pytest.mark.parametrize("raw", [b"", b"<html><p>Log in", b"Not found", b'{"error": 1}', b'{"a": '])
def test_polling_something_else_is_an_error(raw):
    with pytest.raises(RouterError, match="feed"):
        split_feed(raw, ADDRESS, None)


@pytest.mark.slow
def test_a_feed_past_its_limits_is_refused_whole():
    for raw, code in [(rss(*[""] * 100_001), "too_many_parts"), (rss("<a>" * 5000), "too_deep")]:
        assert split(raw) == [raw]
        assert READER.read(raw).code == code


def test_a_batch_is_split_as_each_of_its_messages_is():
    xml, items = rss("<title>a</title>", "<title>b</title>"), [{"content_text": it} for it in "ab"]
    feeds = [xml.encode(), xml.encode("utf-16"), json.dumps({"items": items}).encode()]
    raws = [b"", feeds[0], b"{}", b"plain", b'{"a": {}}', rss("<title>a</title>").encode(), *feeds]
    divided = split_many(raws)
    assert list(divided) == [1, 6, 7, 8]
    assert [divided.get(place, [raw]) for place, raw in enumerate(raws)] == [*map(split, raws)]
