import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.connectors.feeds.dedupe import REMEMBERED, Traits, digest, find_new, items_in
from router.connectors.feeds.fetching import Page
from tests.support.web import rss

MONDAY, TUESDAY = "Mon, 02 Mar 2026 08:00:00 GMT", "Tue, 03 Mar 2026 08:00:00 GMT"
HOME = "https://example.com/"
WHEAT = {
    "guid": "w",
    "link": f"{HOME}wheat",
    "title": "Wheat exports rise sharply in spring",
    "description": "Shipments from the northern ports were higher than traders had expected.",
    "pubDate": MONDAY,
}
BRIDGE = {
    "guid": "b",
    "link": f"{HOME}bridge",
    "title": "Old bridge closes for repairs",
    "description": "Drivers will have to use a ferry until autumn, engineers said on site.",
    "pubDate": TUESDAY,
}
CHOIR = {
    "guid": "c",
    "link": f"{HOME}choir",
    "title": "Choir wins a prize",
    "description": "Forty singers came home with the cup.",
    "pubDate": "Sun, 01 Mar 2026 08:00:00 GMT",
}
REWORDED = {"title": "Wheat exports rise steeply in spring"}
RETITLED = {"title": "A good season for grain"}
EXTENDED = {"description": WHEAT["description"] + " Prices fell."}
NEW_ID, NEW_LINK, NEW_DATE = {"guid": "w2"}, {"link": f"{HOME}grain"}, {"pubDate": TUESDAY}


def new_titles(*documents):
    """For each poll, the titles that are routed."""
    remembered, routed = [], []
    for document in documents:
        content = document if isinstance(document, bytes) else rss(*document)
        traits = [item.traits for item in items_in(Page(content, None, {}), f"{HOME}feed")]
        places, remembered = find_new(traits, remembered)
        routed.append([traits[place].title_start for place in places])
    return routed


def counts(*documents):
    return [len(titles) for titles in new_titles(*documents)]


def less(item, missing):
    return {name: value for name, value in item.items() if name not in missing.split()}


EDITS = {
    "nothing": {},
    "the headline": RETITLED,
    "the body": EXTENDED,
    "the date": NEW_DATE,
    "a fresh id at each fetch": NEW_ID,
    "the headline and its id": RETITLED | NEW_ID,
    "the headline, its id and its link": RETITLED | NEW_ID | NEW_LINK,
    "the headline, its id and the date": REWORDED | NEW_ID | NEW_DATE,
    "the headline, its id, its link and the date": REWORDED | NEW_ID | NEW_LINK | NEW_DATE,
    "the headline, its id and the body": REWORDED | NEW_ID | EXTENDED,
    "a move to another site": NEW_ID | {"link": "https://example.org/wheat"},
    "a tracking parameter": {"link": f"{HOME}wheat/?utm_campaign=7"} | NEW_DATE | NEW_ID,
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("missing", ["", "guid", "pubDate", "guid pubDate", "guid link pubDate"])
@pytest.mark.parametrize("others", [[], [CHOIR]], ids=["alone", "among others"])
def test_an_edit_that_leaves_any_field_is_not_routed_again(edit, missing, others):
    before = [less(item, missing) for item in (WHEAT, *others)]
    after = [less(item, missing) for item in (WHEAT | EDITS[edit], *others)]
    nothing_is_left = not before[0].items() & after[0].items()
    assert counts(before, after, before) == [len(before), nothing_is_left, 0]


@pytest.mark.parametrize("missing", ["", "guid", "link", "guid link pubDate", "description"])
@pytest.mark.parametrize("shared", ["", "guid", "link", "guid link", "title", "pubDate guid"])
@pytest.mark.parametrize("stays", [True, False], ids=["beside the old", "in its place"])
def test_another_story_is_routed_whatever_it_shares(missing, shared, stays):
    looks_retitled = (missing, shared, stays) == ("description", "guid link", False)
    old = less(WHEAT, missing)
    new = less(BRIDGE | {name: WHEAT[name] for name in shared.split()}, missing)
    later = [new, old] if stays else [new]
    assert counts([old], later, later) == [1, not looks_retitled, 0]


def test_items_that_all_share_an_id_and_a_link_survive_an_edit():
    same = {"guid": "1", "link": HOME}
    edited = [BRIDGE | same, WHEAT | RETITLED | same, CHOIR | same]
    assert new_titles([WHEAT | same, CHOIR | same], edited)[1] == ["old bridge closes for repairs"]


def test_ids_that_count_places_in_the_feed():
    def numbered(*items):
        return [item | {"guid": place} for place, item in enumerate(items)]

    polls = numbered(WHEAT, CHOIR), numbered(BRIDGE, WHEAT)
    assert new_titles(*polls)[1] == ["old bridge closes for repairs"]


@pytest.mark.parametrize("constant", [{}, {"guid": "latest"}, {"link": HOME}])
def test_the_next_in_a_series_is_new(constant):
    def episode(n):
        text = f"In episode {n} our hosts talk about the week that has passed."
        own = {"guid": n, "link": f"{HOME}{n}", "title": f"The show, episode {n}"}
        return own | {"description": text} | constant

    assert counts([episode(1)], [episode(2)], [episode(3)]) == [1, 1, 1]


def test_an_alert_that_recurs_is_new():
    assert counts([less(WHEAT, "link")], [less(WHEAT | NEW_ID | NEW_DATE, "link")]) == [1, 1]


def test_a_body_that_every_item_has_proves_nothing():
    first, second, third = (less(it, "guid pubDate") | EXTENDED for it in (WHEAT, CHOIR, BRIDGE))
    assert counts([first, second], [third]) == [2, 1]


def test_an_item_listed_twice_is_one():
    assert counts([WHEAT, WHEAT]) == [1]


def test_an_item_that_returns_after_an_empty_feed_is_known():
    assert counts([WHEAT], [], [BRIDGE], [WHEAT, BRIDGE]) == [1, 0, 1, 0]


def test_recordings_with_no_text_are_told_apart():
    def feed(*names):
        items = "".join(f'<item><enclosure url="{HOME}{name}.mp3"/></item>' for name in names)
        return f"<rss><channel>{items}</channel></rss>".encode()

    assert counts(feed("a", "b"), feed("c", "a", "b")) == [2, 1]


@pytest.mark.parametrize(
    "document",
    [
        rss(less(WHEAT, "guid")),
        json.dumps({"items": [{"title": "Wheat", "content_text": "Up.", "url": "/w"}]}).encode(),
    ],
    ids=["rss", "json"],
)
def test_an_id_that_the_reader_made_up_is_not_taken_for_the_feeds(document):
    (item,) = items_in(Page(document, None, {}), HOME)
    assert item.traits.title and not item.traits.id


def test_a_headline_without_spaces_can_be_reworded():
    old = {"title": "小麦出口在春季大幅增长", "pubDate": MONDAY}
    assert counts([old], [old | {"title": "小麦出口在春季明显增长"}]) == [1, 0]


def test_memory_is_bounded_but_holds_all_that_is_in_the_feed():
    def traits(numbers):
        return [Traits(digest(str(n)), b"", b"", b"", b"") for n in numbers]

    many = traits(range(REMEMBERED + 10))
    remembered = find_new(many, []).remembered
    assert find_new(many, remembered).indexes == []
    assert len(find_new(traits([-1]), remembered).remembered) == REMEMBERED + 1


fields = st.sampled_from([b"", b"a", b"b", b"c"])
polls = st.lists(st.lists(st.builds(Traits, *[fields] * 5), max_size=5), min_size=1, max_size=4)


@given(polls)
def test_whatever_came_before_the_same_document_brings_nothing_new(documents):
    remembered = []
    for document in documents:
        remembered = find_new(document, remembered).remembered
        assert find_new(document, remembered).indexes == []


@given(polls)
def test_an_item_added_to_those_that_stay_is_always_new(documents):
    remembered, present = [], []
    for document in documents:
        added = set(document) - set(present)
        present += document
        places, remembered = find_new(present, remembered)
        assert {present[place] for place in places} == added
