import textwrap

import pytest

from router.config.settings import Settings
from router.message import Message
from router.pipeline.classify.classifier import Classifier
from router.training.datasets.example import Example
from router.training.recurring import recurring_passages
from router.training.train.extra_inputs import Hints
from router.training.train.trainer import train
from tests.support.toy import WORDS, story

BANNER = 'CAUTION: this "email" came from outside. Do not click links or open attachments'
FOOTER = "Registered in England as number 123, with its office at 1 Example Street"
TEMPLATE = "Your monthly statement is attached, and payment is due within thirty days"


def mail(topic, number):
    parts = [
        textwrap.fill(BANNER, 20 + number) if number % 2 else "",
        story(topic, number)["body"],
        TEMPLATE if topic == "billing" else "",
        f"ref{topic}{number}",
        textwrap.indent(textwrap.fill(FOOTER, 30), "> "),
    ]
    return Message("", body="\n".join(parts))


EXAMPLES = [Example(mail(topic, number), (topic,)) for topic in WORDS for number in range(30)]
CLEAN = [Example(Message(**story(topic, at)), (topic,)) for topic in WORDS for at in range(30)]


def test_passages_are_found_whole_unless_they_keep_to_one_topic():
    assert recurring_passages(EXAMPLES) == [FOOTER, BANNER]


def test_a_banner_that_only_the_pool_shows_is_found():
    assert BANNER in recurring_passages(CLEAN, [it.message for it in EXAMPLES])


def test_a_template_that_is_the_whole_message_is_kept():
    alerts = [Message("", body=f"{TEMPLATE} {number}") for number in range(100)]
    assert recurring_passages([], alerts) == []


def test_clean_or_scant_data_has_none():
    assert recurring_passages(CLEAN) == recurring_passages(EXAMPLES[:3]) == []
    assert recurring_passages([], [Message("")] * 9) == recurring_passages([]) == []


@pytest.mark.slow
def test_the_model_does_not_read_what_recurs_in_the_pool():
    notice = "A refund or an overdue invoice needs a receipt for the payment"

    def noticed(topic, number):
        own = story(topic, 100 + number)
        return Message("", own["title"], f"{notice}\n{own['body']}")

    model = train(CLEAN, Hints(pool=[noticed(it, at) for it in WORDS for at in range(30)])).model
    wrapped = Message("", body=f"{notice}\n{WORDS['sport']}")
    (decision,), _ = Classifier(model, Settings()).classify([wrapped])
    assert (decision.topics[0].topic, decision.words_read) == ("sport", 8)
