import random
from dataclasses import replace

import msgspec
import pytest

from router.config.settings import Settings
from router.config.thresholds import Fallback, Skim
from router.message import Message
from router.model import store
from router.pipeline.classify import explanation_text
from router.pipeline.classify.asides import with_asides
from router.pipeline.classify.characters import current
from router.pipeline.classify.classifier import Classifier
from router.pipeline.classify.explanation import explain
from router.pipeline.classify.texts import pack
from router.pipeline.classify.words import STANDARD, features
from router.pipeline.read.html import visible_text
from tests.support.models import topics_of
from tests.support.toy import WORDS

OWN = "The site is down, and every page times out."
OUTLOOK = "From: Ann Lee\nSent: Monday 9:12\nTo: Desk\nSubject: Invoice\n\nPlease refund it."
BANNER = (
    "CAUTION: This email originated from outside of the organization.\n"
    "Do not click links unless you recognize the sender."
)


def asides(body):
    texts = with_asides(pack([Message("", "A subject", body)]))
    return [texts.data[start:stop].tobytes().decode().strip() for start, stop in texts.asides]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "after",
    [
        "> Please refund it.\n>\n>> It is wrong.",
        "On 4 May, Ann <ann@example.org> wrote:\n> Please refund it.",
        "Am 4. Mai schrieb Ann:\n\nBitte erstatten.",
        "|> Please refund it.\nAL> It is wrong.",
        OUTLOOK,
        f"-----Original Message-----\n{OUTLOOK}",
        "Von: Ann\n\nGesendet: Montag\n\nAn: Desk\n\nBitte erstatten.",
        "发件人：安\n发送时间：周一\n收件人：服务台\n\n请退款。",
        "-- \nAnn Lee\nFlights. Hotels.\nWe love to travel.\nBook now!",
        "Kind regards,\nAnn\nTravel Manager",
        "Ann Lee\nTravel Manager, flights and hotels\nAirport Road",
        "Ann Lee | Travel Manager | 555 0100",
        "Sent from my phone",
        "Thanks,\nAnn\n\nOn 4 May, Bo wrote:\n> Please refund it.",
        "This email is confidential, and only for its recipient.",
        "2027-05-04 9:12 GMT+02:00 Ann <ann@example.org>:\nPlease refund it.",
        "在 2027年5月4日，安 写道：\n请退款。",
        ": Please refund it.\n| It is wrong.",
        "Kimden: Ann <ann@example.org>\nKime: Desk\nKonu: Fatura\n\nPlease refund it.",
        "##- Please type your reply above this line -##\nYour refund is on its way.",
        "Dr. Ann van der Berg, PhD\nBilling\nAcme Ltd.\n12 High St.\nWe make invoicing easy.",
        "*Ann Lee* (she/her)\nTravel Manager",
        "— Ann Lee • Travel Manager at Example Holidays Ltd.",
        "Regards,\nAnn\n" + "Ask about our flights and hotels!\n" * 12 + "Book now.",
        "Ann Lee\nTravel Manager\n--\nTo leave this list, write to its owner.",
        "IMPORTANT: if you are not the intended recipient, delete this.",
    ],
)
def test_what_follows_the_senders_words_is_an_aside(after, line_end):
    body = f"{OWN}\n\n{after}".replace("\n", line_end)
    assert asides(body) == [after.replace("\n", line_end)]


@pytest.mark.parametrize("own", [OWN, "my laptop will not start"])
def test_a_signature_is_found_in_html_which_leaves_no_blank_lines(own):
    body = visible_text(f"<p>{own}</p><table><tr><td><b>Ann Lee</b><tr><td>Travel manager</table>")
    assert asides(body) == ["Ann Lee\nTravel manager"]


def test_a_heading_above_a_sign_off_is_the_senders():
    body = f"{OWN}\n\nSteps To Reproduce\n1 open the shop\n2 pay\n\nThanks,\nAnn"
    assert asides(body) == ["Thanks,\nAnn"]


@pytest.mark.parametrize("between", ["\n", "\n\n"])
@pytest.mark.parametrize("banner", [BANNER, "⚠️ EXTERNAL SENDER: never share your password"])
def test_a_gateways_notice_ends_where_the_message_begins(banner, between):
    footer = "This email is confidential, and only for its recipient."
    assert asides(between.join([banner, OWN, footer])) == [banner, footer]


@pytest.mark.parametrize(
    "preamble",
    [
        "Example Holidays\nName: Ann Lee\nEmail: ann@example.org",
        "You have a new submission from your contact form.",
    ],
)
def test_a_forms_preamble_is_an_aside(preamble):
    assert asides(f"{preamble}\nMessage:\n{OWN}") == [preamble]


def test_answers_between_quotes_are_the_senders():
    assert asides("> Which page?\nAll of them.\n\n> Since when?\nNoon.") == [
        "> Which page?",
        "> Since when?",
    ]


@pytest.mark.parametrize(
    "body",
    [
        f"Hello,\n\nDear Support Team\n{OWN}",
        f"{OWN}\nMessage: timed out",
        f"{OWN}\n## Forwarded ports\nNone answers.",
        f"{OWN}\n\nSomeone outside sent me a phishing attachment.",
        f"{OWN}\n\nWhat Happened\nIt began at noon.\nThen it got worse.\nNow nothing works.",
        f"{OWN}\n\nAnn Lee, the manager, said that it would be mended.",
        f"{OWN}\n\nThis email is about the outage.",
        f"{OWN}\n<b> is a tag",
        f"Hi Bo,\n\nThanks for the help.\n{OWN}",
        "Hello\n\nProblem Report\nsite down\npages time out",
        f"{OWN} {OWN}\nDetails\nIt began at noon.",
        f"Attention: our external site is down.\n\n{OWN}",
        f"A new submission\n\nFrom: Ann <ann@example.org>\nSubject: Help\n\nMessage: {OWN}",
        f"{OWN}\n| page | seconds |\n| shop | 30 |",
        OUTLOOK,
        "> Only a quote.",
        "",
    ],
)
def test_the_senders_own_text_is_no_aside(body):
    assert asides(body) == []


def test_every_word_is_read_once_however_the_text_is_laid_out():
    lines = [
        *OUTLOOK.split("\n"),
        *BANNER.split("\n"),
        OWN,
        "> quoted",
        "-- ",
        "Ann Lee",
        "",
        "体育",
        *("Hi Bo,", "Thanks,", "Name: Ann", "Message:", "wrote:", "Ann writes:", "⚠️", ":", "====="),
    ]
    chance = random.Random(0)
    bodies = ["\n".join(chance.choices(lines, k=chance.randrange(50))) for _ in range(1000)]
    texts = pack(
        [Message("", "Title", it, recipients="a@b.c") for it in [*bodies, "a\n> b\n" * 99]]
    )
    plain, divided = (features(it, current(), STANDARD) for it in (texts, with_asides(texts)))
    assert plain.starts.tolist() != divided.starts.tolist()
    assert sorted(plain.starts) == sorted(divided.starts)
    assert plain.firsts.tolist() == divided.firsts.tolist()


@pytest.fixture
def model(toy_model):
    return store.load(toy_model)


def about(topic, count):
    return " ".join((WORDS[topic].split() * 9)[:count])


@pytest.mark.parametrize("mark", ["> ", "-- \n", "From: Ann\nTo: Bo\nSent: today\n\n"])
@pytest.mark.parametrize(("own", "topic"), [(about("sport", 8), "sport"), ("FYI", "billing")])
def test_an_aside_decides_only_when_the_sender_says_little(model, own, topic, mark):
    message = Message("", body=f"{own}\n\n{mark}{about('billing', 60)}")
    (decision,), _ = Classifier(model, Settings()).classify([message])
    assert topics_of(decision) == [topic]
    assert topic == "sport" or decision.band == "low"


def test_a_quote_counts_for_more_when_the_senders_words_echo_it(model):
    svm = Classifier(model, Settings(skim=Skim(max_words=0), fallback=Fallback(min_probability=0)))
    own = f"{about('sport', 4)} {about('weather', 3)}"
    quotes = about("billing", 60), f"{about('billing', 60)} {own}"
    stale, answered = svm.classify([Message("", body=f"{own}\n> {it}") for it in quotes])[0]
    assert (topics_of(stale), topics_of(answered)) == (["sport"], ["billing"])


def test_an_explanation_shows_what_counted_for_less_or_not_at_all(model):
    banner = f"Käse {about('billing', 12)}"
    manifest = msgspec.structs.replace(model.manifest, passages=(banner,))
    message = Message("", body=f"{banner}\n\n{about('sport', 8)}\n> rain storm")
    found = explain(Classifier(replace(model, manifest=manifest), Settings()), message)
    shown = {name: "".join(it.text for it in runs) for name, runs in explanation_text.fields(found)}
    assert topics_of(found.decision) == ["sport"]
    assert shown == {
        "body": about("sport", 8),
        "counts for less": "rain storm",
        "recurs, so not read": banner,
    }
