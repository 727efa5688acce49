import json

import pytest

from router.pipeline.read.split import split_feed

MAIL = """\
From: =?utf-8?q?Zo=C3=AB_Quinn?= <Zoe.Quinn@Mail.Example.COM>
To: "Sales, EU" <sales+eu@shop.example>
Cc: legal@shop.example
List-Id: Users <users.lists.example.org>
Received: from one
Received: from two
 by the relay
X-Empty:
X-Tag: =?utf-8?q?gr=C3=BCn?=
Subject: [URGENT] Straße closed?
Content-Type: text/html; charset=utf-8

<p>This in<b>voice</b> is PAST
due. 请开发票。 Счёт cafe\u0301 re\u00adfund</p><p style="display:none">secret</p>
""".encode()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("condition", "matches"),
    [
        ("sender: zoe.quinn@mail.example.com", True),
        ("sender: 'Someone <ZOE.QUINN@mail.example.com>'", True),
        ("sender: 'zoe.*@*.com'", True),
        ("sender: '@mail.example.com'", True),
        ("sender: ZOË QUINN", True),
        ("sender: quinn@mail.example.com", False),
        ("sender: [a@b.example, 'zoe*']", True),
        ("domain: example.com", True),
        ("domain: '@Mail.Example.com'", True),
        ("domain: ample.com", False),
        ("domain: mail.example", False),
        ("recipient: legal@shop.example", True),
        ("recipient: 'sales+*@shop.example'", True),
        ("recipient: sales@shop.example", False),
        ("list_id: <users.lists.example.org>", True),
        ("list-id: lists.example.org", False),
        ("feed: '*'", False),
        ("header: {received: from two by the relay}", True),
        ("header: {X-Tag: GRÜN}", True),
        ("header: {X-Tag: grün, X-Other: '*'}", False),
        ("header: {X-Empty: '*'}", True),
        ("header: {Subject: '[urgent]*?'}", True),
        ("header: {Subject: '[u]*'}", False),
        ("subject: strasse", True),
        ("subject: invoice", False),
        ("words: [nothing, invoice]", True),
        ("words: urgent", True),
        ("words: voice", False),
        ("words: past-due", True),
        ("words: due past", False),
        ("words: closed this", False),
        ("words: 发票", True),
        ("words: 票发", False),
        ("words: СЧЁТ café refund", True),
        ("words: secret", False),
        ("words: quinn", False),
        ("domain: example.com, words: invoice", True),
        ("domain: example.com, words: receipt", False),
        ("domain: other.example, words: invoice", False),
    ],
)
def test_a_condition_on_mail(ruled, condition, matches):
    decide = ruled(f"when: {{{condition}}}, force: a")
    assert (decide(MAIL).rule == "r1") is matches
    decide = ruled(f"unless: {{{condition}}}, force: a")
    assert (decide(MAIL).rule == "r1") is not matches


def test_a_name_does_not_pass_for_an_address(ruled):
    decide = ruled("when: {sender: boss@example.com}, force: a")
    assert decide(b'From: "boss@example.com" <x@other.example>\nSubject: hi\n\nhi').rule is None


def test_a_domain_matches_in_its_ascii_spelling(ruled):
    decide = ruled("when: {domain: bücher.example}, force: a")
    assert decide(b"From: a@xn--bcher-kva.example\nSubject: hi\n\nhi").rule == "r1"


def test_json_messages_have_senders(ruled):
    decide = ruled("when: {domain: example.com}, force: a")
    assert decide(json.dumps({"from": "A <a@example.com>", "body": "hi"})).rule == "r1"


def test_an_item_matches_the_address_of_its_feed(ruled):
    decide = ruled("when: {feed: 'https://news.example/rss?id=1'}, force: a")
    feed = b"<rss><channel><item><title>rain</title></item></channel></rss>"
    [item] = split_feed(feed, "https://news.example/rss?id=1", None)
    [other] = split_feed(feed, "https://news.example/rss-id=1", None)
    assert (decide(item).rule, decide(other).rule) == ("r1", None)


@pytest.mark.slow
def test_the_right_one_of_a_thousand_rules_acts(ruled):
    decide = ruled(*(f"when: {{sender: '*@d{n}.example'}}, force: t{n}" for n in range(1000)))
    decision = decide(b"From: a@d777.example\nSubject: hi\n\nhi")
    assert (decision.rule, decision.topics[0].topic) == ("r778", "t777")
