import json

import pytest

from router.config.reading import Reading
from router.pipeline.read.reader import Reader
from router.pipeline.read.split import split, split_many
from tests.support.reading import READER, read

A, B = ({"id": "1", "title": "Wheat", "text": "fell"}, {"id": "2", "title": "Corn", "text": "rose"})
TURNS = [{"role": "user", "content": "Wheat fell"}, {"role": "agent", "content": "Corn rose"}]


def pages(results):
    return {
        "newsapi": {"status": "ok", "totalResults": 2, "articles": results},
        "bare": {"data": results},
        "with a status": {"code": 0, "message": "Fetched all stories", "items": results},
        "django": {"count": 2, "next": None, "previous": None, "results": results},
        "zendesk": {"requests": results, "users": [{"id": 1}], "next_page": None},
        "graph": {"@odata.context": "https://example.com", "value": results},
        "spring": {"content": results, "totalElements": 2, "last": True},
        "nested": {"status": "OK", "response": {"docs": results, "meta": {"hits": 2}}},
        "elastic": {"took": 1, "hits": {"total": 2, "hits": [{"_source": it} for it in results]}},
        "reddit": {"kind": "Listing", "data": {"children": [{"data": it} for it in results]}},
        "graphql": {"data": {"stories": {"edges": [{"node": it} for it in results]}}},
    }


@pytest.mark.parametrize("name", pages([]))
@pytest.mark.parametrize("indent", [None, 1])
def test_a_page_is_split_into_its_results(name, indent):
    messages = READER.read_many(split(json.dumps(pages([A, B])[name], indent=indent)))
    assert [(it.id, it.title) for it in messages] == [("1", "Wheat"), ("2", "Corn")]


@pytest.mark.parametrize("name", pages([]))
def test_a_page_of_one_is_read_as_that_result(name):
    raw = json.dumps(pages([A])[name])
    assert split(raw) == [raw]
    assert (read(raw).id, read(raw).title, read(raw).body) == ("1", "Wheat", "fell")


def test_a_path_into_a_page_of_one_is_still_followed():
    reader = Reader(Reading(body="results[0].title"))
    assert reader.read(json.dumps({"results": [A]})).body == "Wheat"


@pytest.mark.parametrize("form", ["```json\n%s\n```\n", "// saved today\n%s", "\ufeff %s"])
def test_a_page_is_split_however_it_was_saved(form):
    assert len(split(form % json.dumps({"articles": [A, B]}, indent=1))) == 2


def test_pages_in_json_lines_are_split_too():
    page = json.dumps({"articles": [A, B]})
    assert len(split(f"{page}\n{page}\n")) == 4


ONE_MESSAGE = {
    "an order": {"order_id": 7, "total": 12.5, "items": [A, B]},
    "an order without an id": {"customer": "Ann", "count": 2, "items": [A, B]},
    "a story with related ones": {"title": "Harvest", "articles": [A, B], "has_more": True},
    "a ticket's comments": {"ticket_id": 7, "messages": [A, B], "next_page": None},
    "a note on some items": {"message": "Please look at these two today", "items": [A, B]},
    "a chat": {"messages": TURNS},
    "paragraphs": {"page": 1, "paragraphs": [{"text": "Wheat fell"}, {"text": "Corn rose"}]},
    "an event": {"specversion": "1.0", "id": "e", "data": {"items": [A, B]}},
    "a connect record": {"schema": {"fields": [A, B]}, "payload": A},
    "a list of tags": {"data": {"title": "Harvest", "tags": [A, B]}},
}


@pytest.mark.parametrize("record", ONE_MESSAGE.values(), ids=ONE_MESSAGE)
def test_a_record_that_holds_a_list_stays_whole(record):
    assert split_many([json.dumps(record).encode(), json.dumps(record, indent=1).encode()]) == {}


TEXTS = {
    "a transcript": b"".join(b"Agent\tHello %d\nCustomer\tHi %d\n" % (n, n) for n in range(9)),
    "a table, then a letter": b"Title,Description\na,b\nc,d\ne,f\n\nPlease add these\nAnn\n",
    "json, then a question": b'{"error": "denied"}\nWhy do I get this?\nThanks\n',
    "a sentence like an mbox": b"From the desk of Ann\nHello\nFrom now on we ship daily\n",
}


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_a_record_of_plain_text_stays_whole(text):
    assert split_many([text]) == {}


@pytest.mark.parametrize("form", [b"[%b{}]", b'{"items": [%b{}]}', b"[[%b{}]]"])
def test_json_of_too_many_values_is_refused_without_being_decoded(form, monkeypatch):
    monkeypatch.setattr("router.pipeline.read.json.parsing.MAX_VALUES", 40_000)
    raw = form % (b"{}," * 30_000)
    assert split(raw) == [raw]
    assert READER.read(raw).code == "too_many_parts"


@pytest.mark.parametrize(("path", "is_split"), [("articles.*.text", False), ("text", True)])
def test_a_page_stays_whole_if_a_path_starts_at_the_page(path, is_split):
    raw = json.dumps(pages([A, B])["newsapi"]).encode()
    assert bool(split_many([raw], Reading(body=path))) == is_split
