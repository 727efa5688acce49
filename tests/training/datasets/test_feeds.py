import pytest

from router.errors import RouterError
from router.training.datasets.example import Options
from router.training.datasets.load import gather
from router.training.datasets.remote import is_feeds
from tests.support.web import toy_feed, web  # noqa: F401 - a fixture

OUTLINE = '<opml><body><outline xmlUrl="{}"/><outline text="x"><outline xmlUrl="{}"/></outline>'


@pytest.fixture
def addresses(web):  # noqa: F811 - imported above
    return [web.serve(f"/{topic}", toy_feed(topic, range(3))) for topic in ("sport", "weather")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "listing", [f"{OUTLINE}</body></opml>", "{}\n{}", "# Mine\r\n\r\n {}  # first\r\n{}\r\n"]
)
def test_every_feed_in_a_list_gives_unlabelled_messages(tmp_path, addresses, listing, encoding):
    (path := tmp_path / "feeds.txt").write_bytes(listing.format(*addresses).encode(encoding))
    assert [it.topics for it in gather([], [str(path)], Options()).examples] == [()] * 6


def test_an_address_gives_unlabelled_messages_but_no_examples(addresses):
    assert len(gather([], addresses[:1], Options()).examples) == 3
    with pytest.raises(RouterError, match="give it as --unlabelled"):
        gather(addresses[:1], [], Options())


def test_a_line_that_is_no_address_is_named(tmp_path, addresses):
    (path := tmp_path / "feeds.txt").write_text(f"{addresses[0]}\nexample.com/feed\n")
    with pytest.raises(RouterError, match=r"feeds\.txt:2: the address must start with http"):
        gather([], [str(path)], Options())


@pytest.mark.parametrize("row", ["https://a.org/1,sport,Goal", "https://a.org/1\tsport\tGoal"])
def test_a_table_whose_first_column_is_a_link_is_no_list_of_feeds(tmp_path, row):
    (path := tmp_path / "table.csv").write_text(f"{row}\n{row}\n")
    assert not is_feeds(str(path))
