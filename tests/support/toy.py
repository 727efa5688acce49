"""Generated messages whose topics are plain from their words."""

import json
import random

WORDS = {
    "billing": "invoice payment refund receipt overdue charge account balance",
    "sport": "match goal referee league striker stadium penalty coach",
    "weather": "rain storm forecast sunshine frost thunder breeze cloud",
}
FILLER = "the a of and to in for on with today please about this that from week"


def story(topic, number=0, length=30):
    """The same arguments give the same JSON-ready message."""
    chance = random.Random(f"{topic}/{number}")
    pool = WORDS[topic].split() * 2 + FILLER.split()
    return {
        "id": f"{topic}-{number}",
        "title": " ".join(chance.choices(WORDS[topic].split(), k=3)),
        "body": " ".join(chance.choices(pool, k=length)),
    }


def write_training_data(path, each=60):
    rows = [{**story(topic, -1 - n), "topics": [topic]} for n in range(each) for topic in WORDS]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
