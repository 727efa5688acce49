"""Small labelled data for the studies."""

from router.message import Message
from router.training.datasets.example import Example
from tests.support.toy import WORDS, story


def example(body, *topics, title="", time=None):
    return Example(Message("id", title, body), topics, time)


def toy(each, first=0):
    told = [(topic, story(topic, first + n)) for n in range(each) for topic in WORDS]
    return [example(it["body"], topic, title=it["title"]) for topic, it in told]
