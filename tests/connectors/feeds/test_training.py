import json
from collections import Counter

import pytest

from router.config.reading import Reading
from router.connectors.feeds.connector import shown
from router.errors import RouterError
from router.message import Message
from router.model import store
from router.training.datasets.feed_examples import load_feeds, without_feed_name
from tests.support.commands import router
from tests.support.toy import WORDS, story
from tests.support.web import rss, toy_feed, toy_item


def write_opml(tmp_path, *feeds):
    """Each feed is a folder's name, which may be empty, and an address."""
    outlines = (f'<outline text="{name}"><outline xmlUrl="{it}"/></outline>' for name, it in feeds)
    path = tmp_path / "feeds.opml"
    path.write_text(f"<opml><body>{''.join(outlines)}</body></opml>")
    return str(path)


def test_folders_are_topics_and_the_rest_is_counted(tmp_path, web, capsys):
    path = write_opml(
        tmp_path,
        ("Sport", web.serve("/a", toy_feed("sport", [1, 2]))),
        ("Local", web.serve("/b", toy_feed("sport", [2]))),
        ("Gone", web.serve("/c", (410, {}, b""))),
        ("", web.serve("/d", toy_feed("weather", [1]))),
    )
    dataset = load_feeds(path, Reading())
    topics = {example.message.id: example.topics for example in dataset.examples}
    assert topics == {"sport-1": ("Sport",), "sport-2": ("Sport", "Local")}
    assert dataset.passed_over == Counter(["feeds in no folder", "feeds that cannot be read"])
    said = capsys.readouterr().err
    assert "/c: HTTP 410 Gone" in said and "no topic, for: Gone" in said
    assert not web.asked("/d")


@pytest.mark.parametrize(
    ("name", "cause"), [("", "no feed is in a folder"), ("A", "gave no items")]
)
def test_nothing_to_learn_from(tmp_path, web, name, cause):
    with pytest.raises(RouterError, match=cause):
        load_feeds(write_opml(tmp_path, (name, web.serve("/a", rss()))), Reading())


def test_a_feeds_name_address_and_authors_are_not_in_its_examples(tmp_path, web):
    def signed(number):
        return toy_item("sport", number) | {
            "title": f"Cup final {number} - Courier",
            "description": f"A goal. First on The Evening Paper, at http://{web.host}/{number}",
            "author": "desk@example.com (Courier Desk)",
        }

    address = web.serve("/a", rss(signed(1), signed(2), title="Courier | The Evening Paper"))
    examples = load_feeds(write_opml(tmp_path, ("Sport", address)), Reading()).examples
    message = examples[0].message
    assert (message.title, message.sender, message.sender_name) == ("Cup final 1 -", "", "")
    assert message.body.split() == ["A", "goal.", "First", "on", ",", "at"]


def test_a_name_that_is_an_ordinary_word_stays_where_it_is_one():
    messages = [Message("", title) for title in ("Rain at last", "Rainbows", "A dry week")]
    assert without_feed_name(messages, ["Rain"], "https://example.com/") == messages


@pytest.mark.slow
def test_router_train_takes_an_opml_file(tmp_path, web):
    feeds = [(topic, web.serve(f"/{topic}", toy_feed(topic, range(20)))) for topic in WORDS]
    router("train", write_opml(tmp_path, *feeds), "--model", tmp_path / "news.model")
    (tmp_path / "new.json").write_text(json.dumps(story("weather", 99)))
    done = router("classify", "--model", tmp_path / "news.model", tmp_path / "new.json")
    assert json.loads(done.stdout)["topics"][0]["topic"] == "weather"


@pytest.mark.slow
def test_a_secret_in_the_path_stays_out_of_all_that_training_writes(web, tmp_path):
    secret, topics = "9f8e7d6c5b4a39281706", tmp_path / "topics.yaml"
    items = (toy_item(topic, number) for topic in WORDS for number in range(20))
    address, model = web.serve(f"/u/{secret}/rss", rss(*items)), tmp_path / "news.model"
    topics.write_text("sport: Football and tennis\nweather: Rain and storms\n")
    runs = [
        router("train", "--topics", topics, "--unlabelled", address, "--model", model),
        router("discover", address, "--out", tmp_path / "found.yaml"),
    ]
    assert store.load(model).sources.unlabelled == (shown(address),)
    printed = [it.stdout + it.stderr for it in runs]
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert secret not in f"{shown(address)}{printed}{written}"
