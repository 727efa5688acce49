import textwrap

from router.connectors.configuration import load
from router.message import Message
from router.pipeline.read.reader import Reader
from router.training.recurring import advice, recurring_passages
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


TOPICS = [(topic,) for topic in WORDS for _ in range(30)]
MESSAGES = [mail(topic, number) for topic in WORDS for number in range(30)]


def test_passages_are_found_whole_unless_they_keep_to_one_topic():
    assert recurring_passages(MESSAGES, TOPICS) == [(FOOTER, 1), (BANNER, 0.5)]


def test_the_advice_can_be_pasted(tmp_path):
    (tmp_path / "c.yaml").write_text(advice(MESSAGES, TOPICS).partition("\n\n")[2])
    body = Reader(load(tmp_path / "c.yaml").read).read(MESSAGES[1].body).body
    assert TEMPLATE in body and "click" not in body and "England" not in body


def test_clean_or_scant_data_gets_no_advice():
    assert advice([Message(**story("sport", number)) for number in range(200)]) == ""
    assert advice([]) == advice([Message("")] * 9) == advice(MESSAGES[:3]) == ""
