"""The demo's model-written messages, in real English, for whatever needs words with meanings."""

import json
from functools import cache

from router.cli.demo.tour import TRAINING
from router.config.settings import Settings
from router.message import Message
from router.pipeline.classify.classifier import Classifier
from router.training.datasets.example import Example

DESCRIPTIONS = {
    "billing": "Invoices, refunds and payments",
    "hiring": "Job applications, candidates and interviews",
    "markets": "Stocks, bonds and financial markets",
    "outages": "Servers and services that are down or failing",
    "security": "Passwords, phishing, malware and hackers",
    "sport": "Football, tennis and other sports",
    "travel": "Flights, hotels and trips",
    "weather": "Weather forecasts, rain and storms",
}


@cache
def samples(*topics):
    """Those that have one topic, which is among these if any are given."""
    records = map(json.loads, TRAINING.read_text().splitlines())
    return [
        Example(Message(it["id"], it.get("title", ""), it["body"]), tuple(it["topics"]))
        for it in records
        if len(it["topics"]) == 1 and it["topics"][0] in (topics or DESCRIPTIONS)
    ]


def messages(examples):
    return [example.message for example in examples]


def decisions(model, examples, **keys):
    return Classifier(model, Settings.model_validate(keys)).classify(messages(examples))[0]


def share_right(model, examples, **keys):
    pairs = zip(decisions(model, examples, **keys), examples, strict=True)
    return sum(tuple(it.topic for it in made.topics) == own.topics for made, own in pairs) / len(
        examples
    )


def write_unlabelled(path, examples):
    records = ({"id": it.id, "title": it.title, "body": it.body} for it in messages(examples))
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path
