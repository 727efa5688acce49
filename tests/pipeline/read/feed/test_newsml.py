import pytest

from router.pipeline.read.split import split
from tests.support.reading import body, read, spaced

NITF = """<nitf><head><title>Slug</title><tobject><tobject.subject>LABEL</tobject.subject></tobject>
<docdata><doc-id id-string="7"/><date.issue norm="2025-03-04"/><doc.rights>LABEL</doc.rights>
</docdata></head><body>
<body.head><hedline><hl1>Prices</hl1></hedline><byline>Ann</byline><rights>LABEL</rights>
</body.head><body.content><hl2>wheat</hl2><block><p>fe<em>ll</em> <copyrite>LABEL</copyrite></p>
</block></body.content><body.end><tagline>LABEL</tagline></body.end></body></nitf>"""
XHTML = """<html xmlns="http://www.w3.org/1999/xhtml"><head><title>LABEL</title></head>
<body><p>wheat</p><p>fell</p></body></html>"""
NEWSML_1 = f"""<NewsML><NewsEnvelope><NewsService>LABEL</NewsService></NewsEnvelope><NewsItem>
<Identification><NewsIdentifier><PublicIdentifier>7</PublicIdentifier></NewsIdentifier>
</Identification>
<NewsManagement><FirstCreated>2025-03-04</FirstCreated></NewsManagement><NewsComponent><NewsLines>
<HeadLine>Prices</HeadLine><ByLine>Ann</ByLine><CopyrightLine>LABEL</CopyrightLine><KeywordLine>LABEL
</KeywordLine></NewsLines><ContentItem><DataContent>{XHTML}</DataContent></ContentItem></NewsComponent>
</NewsItem></NewsML>"""
REUTERS = """<newsitem itemid="7" date="2025-03-04">
<title>UK: Prices</title><headline>Prices</headline>
<byline>Ann</byline><text><p>wheat</p><p>fell</p></text><copyright>LABEL</copyright></newsitem>"""


def g2(content, guid="7"):
    return f"""<newsItem xmlns="http://iptc.org/std/nar/2006-10-01/" guid="{guid}">
<rightsInfo><usageTerms>LABEL</usageTerms></rightsInfo>
<itemMeta><versionCreated>2025-03-04</versionCreated><edNote>LABEL</edNote></itemMeta>
<contentMeta><creator><name>Ann</name></creator><subject><name>LABEL</name><description>LABEL
</description></subject><slugline>LABEL</slugline><keyword>LABEL</keyword><headline>Prices</headline>
</contentMeta><contentSet>{content}</contentSet></newsItem>"""


@pytest.mark.parametrize(
    "document",
    [
        g2(f'<inlineXML contenttype="application/xhtml+xml">{XHTML}</inlineXML>'),
        g2(f'<inlineXML contenttype="application/nitf+xml">{NITF}</inlineXML>'),
        g2('<inlineData contenttype="text/plain">wheat fell</inlineData>'),
        g2('<inlineData contenttype="text/plain" encoding="base64">d2hlYXQgZmVsbA==</inlineData>'),
        g2('<inlineData contenttype="text/html">&lt;p>wheat&nbsp;& fell</inlineData>'),
        NITF,
        NEWSML_1,
        REUTERS,
    ],
    ids=range(8),
)
def test_only_the_story_is_read(document):
    found = read(f'<?xml version="1.0"?>\n{document}')
    assert (found.id, found.title, spaced(found.body)) == ("7", "Prices", "wheat fell")
    assert (found.sender_name, found.date) == ("Ann", "2025-03-04")


def test_a_news_message_is_split_into_its_stories():
    package = "<packageItem><contentMeta><headline>LABEL</headline></contentMeta></packageItem>"
    stories = "".join(g2(f"<inlineData>story {n}</inlineData>", n) for n in "12")
    items = split(f"<newsMessage><header/><itemSet>{package}{stories}</itemSet></newsMessage>")
    assert [(read(item).id, body(item)) for item in items] == [("1", "story 1"), ("2", "story 2")]
    assert all("<newsItem" in item and "<rss" not in item for item in items)


def test_nitf_inside_a_feed_keeps_its_metadata_out():
    assert "LABEL" not in body(f'<entry><content type="text/xml">{NITF}</content></entry>')


def test_other_xml_with_the_same_root_is_read_whole():
    assert body("<newsItem><head>wheat</head><copy>fell</copy></newsItem>") == "wheat fell"
