"""Messages to correct: the toy topics, with a few words that only one message has."""

import json
import random

from router.corrections.correction import Correction
from router.message import Message
from tests.support.toy import story


def particular(topic, number):
    """A toy story about something of its own, as real messages are."""
    chance = random.Random(f"particular/{topic}/{number}")
    own = ["".join(chance.choices("bcdfghklmnprtvaeiou", k=7)) for _ in range(8)]
    told = story(topic, number)
    words = told["body"].split() + own[1:]
    chance.shuffle(words)
    return {**told, "title": f"{told['title']} {own[0]}", "body": " ".join(words)}


def correction(fields, *topics):
    return Correction(Message(**fields), topics)


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
