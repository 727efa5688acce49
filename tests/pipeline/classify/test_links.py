"""A link is one word, its site."""

import json
from html import escape
from urllib.parse import quote

import pytest

from router.message import Message
from router.pipeline.classify.characters import current, every_word
from router.pipeline.classify.texts import pack
from router.pipeline.classify.words import STANDARD, features, words
from router.pipeline.read.batches import BatchReader
from router.pipeline.rules.matching import Phrases

LINK = "https://www.Shop.example/view?utm_source=email&id=9f3a"
QUOTED = quote(LINK, safe="")
SAFE_LINK = f"https://eur01.safelinks.protection.outlook.com/?url={QUOTED}&data=05%7C02&reserved=0"


@pytest.mark.parametrize(
    "link",
    [
        *(LINK, f"<{LINK}>", "HTTP://shop.example:8080/a", "www.shop.example/a/b"),
        *("https://shop.example.", "(https://shop.example),", SAFE_LINK),
        f"https://www.google.com/url?q={quote(SAFE_LINK, safe='')}&sa=D",
        "https://urldefense.proofpoint.com/v2/url?u=https-3A__www.shop.example_view&d=DwMF",
        "https://urldefense.com/v3/__https://shop.example/view__;!!Ab$",
        f"https://linkprotect.cudasvc.com/url?a={QUOTED}&c=E,1",
        "https://x1.r.eu-west-1.awstrack.me/L0/https:%2F%2Fshop.example%2Fview/1/0102",
        "https://shop.example/login?next=https://other.example/",
    ],
)
def test_a_link_is_its_site(link):
    message = Message("", body=f"See {link} now")
    assert words(message) == ["see", "shop.example", "now"]
    one, other = (
        features(pack([it]), current(), STANDARD).keys.tolist()
        for it in (message, Message("", body="See http://shop.example now"))
    )
    assert one == other


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("HTTP errors on the www", "http errors on the www"),
        ("http:// and https://", "http and https"),
        ("www. Next", "www next"),
        ("看https://a.example/x的", "看 a.example 的"),
    ],
)
def test_text_beside_a_link_is_read(text, expected):
    assert words(Message("", title=text, body=text)) == expected.split() * 2


@pytest.mark.parametrize(
    "raw",
    [
        f"Subject: Refund\n\n{SAFE_LINK} please",
        f"Subject: Refund\nContent-Type: text/html\n\n<a href=x>{escape(SAFE_LINK)}</a><p>please",
        json.dumps({"title": "Refund", "body": f"{SAFE_LINK} please"}),
        f"<rss><channel><item><title>Refund</title><description>{escape(SAFE_LINK)} please"
        "</description></item></channel></rss>",
        f"Refund {SAFE_LINK} please",
    ],
)
def test_in_every_form_of_message(raw):
    (message,) = BatchReader(records_a_value=0).read([raw])
    assert words(message) == ["refund", "shop.example", "please"]


def test_rules_and_earlier_models_read_every_word_of_a_link():
    message = Message("", body="https://a.example/reset/password")
    assert words(message, every_word(current())) == "https a example reset password".split()
    assert Phrases({"reset password": 1}, current()).find(pack([message])) == [1]
