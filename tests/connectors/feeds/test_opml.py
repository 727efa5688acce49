import pytest

from router.connectors.configuration import load
from router.connectors.feeds.connector import Feeds
from router.connectors.feeds.opml import read_opml
from router.connectors.feeds.source import listed_addresses
from router.errors import RouterError
from router.training.datasets.remote import is_feeds
from tests.support.needs import ROOT

A, B = "https://example.com/a", "https://example.com/b"


def opml(body):
    return f'<?xml version="1.0"?>\n<opml version="2.0"><head/><body>\n{body}\n</body></opml>'


def folder(name, *inside):
    return f'<outline text="{name}">{"".join(inside)}</outline>'


def feed(address, more=""):
    return f'<outline type="rss" text="A feed" xmlUrl="{address}" {more}/>'


def folders(tmp_path, content):
    path = tmp_path / "feeds.opml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return {each.address: each.folders for each in read_opml(path).subscriptions}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (folder("News", feed(A)) + feed(B), {A: ("News",), B: ()}),
        (folder("News", feed(A)), {A: ("News",)}),
        (folder("News", feed(A)) + folder("Daily", feed(A)), {A: ("News", "Daily")}),
        (
            folder("News", folder("World", feed(A))) + folder("Art", feed(B)),
            {A: ("News/World",), B: ("Art",)},
        ),
        (folder("Subscriptions", folder("News", feed(A)), feed(B)), {A: ("News",), B: ()}),
        (feed(A, 'category="/News/World,Daily"'), {A: ("News/World", "Daily")}),
        (f'<outline TITLE="News"><outline xmlurl=" {A} "/></outline>', {A: ("News",)}),
        (feed(A) + feed(B, 'isComment="true"') + f"<!-- {feed(B)} -->", {A: ()}),
        (folder("R&D &eacute;&#233;", feed(f"{A}?x=1&copy=2")), {f"{A}?x=1&copy=2": ("R&D éé",)}),
        (feed(A, 'description="<b>Good</b>"'), {A: ()}),
        (feed("feed://example.com/a") + feed(f"feed:{B}"), {"http://example.com/a": (), B: ()}),
        (feed(A) + feed("file:///feed.xml") + feed("newsletter:1"), {A: ()}),
    ],
)
def test_what_readers_export(tmp_path, body, expected):
    assert folders(tmp_path, opml(body)) == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "koi8-r"])
def test_encodings(tmp_path, encoding):
    text = opml(folder("Спорт", feed(A))).replace("?>", f' encoding="{encoding}"?>')
    assert folders(tmp_path, text.encode(encoding)) == {A: ("Спорт",)}
    assert is_feeds(str((tmp_path / "feeds.opml").rename(tmp_path / "export.xml")))


def test_an_entity_is_never_expanded(tmp_path):
    text = opml(folder("&e;", feed(A))).replace("?>", '?><!DOCTYPE opml [<!ENTITY e "grown">]>')
    assert folders(tmp_path, text) == {A: ("&e;",)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (opml(f'<outline text="News">\n{feed(A)}'), r"feeds\.opml:5: is damaged"),
        ("<rss><channel/></rss>", "is not OPML"),
        ("", "is not OPML"),
        (opml(folder("News")), "lists no feed"),
    ],
)
def test_refusals(tmp_path, text, cause):
    with pytest.raises(RouterError, match=cause):
        folders(tmp_path, text)


def test_what_is_not_opml(tmp_path):
    (tmp_path / "folder.opml").mkdir()
    (tmp_path / "mail").write_text(f"Subject: my feeds\n\n{opml('')}")
    names = "folder.opml", "mail", "missing.opml", "x" * 9999, "\0"
    assert not any(is_feeds(str(tmp_path / name)) for name in names)


def configured(tmp_path, written):
    (tmp_path / "feeds.opml").write_text(opml(feed(B)))
    (tmp_path / "a.yaml").write_text(f"input:\n  feeds: {written}\n")
    return listed_addresses(load(tmp_path / "a.yaml").input.feeds)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (A, [A]),
        (f"[{A}, {B}]", [A, B]),
        ("feeds.opml", [B]),
        ("[feeds.opml]", [B]),
        (f"{{addresses: {A}, opml_file: feeds.opml, collapse: true}}", [A, B]),
    ],
)
def test_the_forms_of_input_feeds(tmp_path, written, expected):
    assert configured(tmp_path, written) == expected


@pytest.mark.parametrize(
    ("written", "complaint"),
    [
        (
            f"\n  - {A}\n  - ftp://example.com/b",
            r"a\.yaml:4: input\.feeds\[1\]: must start with http",
        ),
        ("file:///feed.xml", "must start with http"),
        ("[example.com/feed.xml]", "must start with http"),
        (f"{A}, {B}", "must be one address"),
        ("[https://example.com:web/]", "malformed host or port"),
        ("[]", "needs addresses"),
        ("missing.opml", "cannot read the OPML file"),
    ],
)
def test_mistakes_in_input_feeds(tmp_path, written, complaint):
    with pytest.raises(RouterError, match=complaint):
        configured(tmp_path, written)


def test_the_example_shows_the_defaults():
    shown = load(ROOT / "config/feeds.yaml").input.feeds
    assert shown.model_dump() == Feeds(addresses=shown.addresses).model_dump()
