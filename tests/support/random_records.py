"""JSON records of random shapes, made of the names and values that the reader treats specially."""

import base64
import json
import random

KEYS = [
    *"id ID message_id guid title Subject headline body text content description summary".split(),
    *"html body_html snippet from author sender from_name to cc List-Id date created_at".split(),
    *"url headers payload after data value source message raw fields schema type name".split(),
    *"email address rendered string topics category note extra result parts".split(),
]
TEXTS = [
    *("", " ", "7", " 8 ", "<9@example.com>", "Wheat", "Wheat fell", " 2024-05-01 ", "bytes"),
    *("Wheat fell on the news of rain", "Corn rose by a third today", "小麦价格今天下跌了很多很多"),
    *("<p>Wheat <b>fell</b></p>", "R&amp;D grew", "a < b & c", "=?utf-8?Q?Bl=C3=A9?=", "\x1b[1mup"),
    *("ann@example.com", "Bob Berg <Bob@Example.com>", "c@example.com, d@example.com", "a\0b"),
    *("From: a@example.com\nSubject: Harvest\n\nOats held", '{"title": "cut sho', "half \ud83d"),
    *("<p></p>", "&nbsp;Rye", "<p>Wheat</p>"),
]


def records(seed, shapes, each):
    """`each` records for each shape. They differ in their values, as a stream's records do."""
    chance = random.Random(seed)
    made = [_varied(it, chance) for it in (_object(chance, 0) for _ in range(shapes))]
    found = [next(variants) for variants in made for _ in range(each)]
    chance.shuffle(found)
    return found


def _object(chance, depth):
    keys = chance.sample(KEYS, chance.randint(0, 6 - depth))
    return {key: _value(chance, depth + 1) for key in keys}


def _value(chance, depth):
    kind = chance.random() * (1 if depth < 4 else 0.65)
    if kind < 0.55:
        return chance.choice(TEXTS)
    if kind < 0.65:
        return chance.choice([None, None, 0, 12, 1.5, True, False, [], {}])
    if kind < 0.85:
        return _object(chance, depth)
    if kind < 0.94:
        return [_value(chance, depth + 1) for _ in range(chance.randint(1, 3))]
    text = json.dumps(_object(chance, depth))
    return text if kind < 0.97 else base64.b64encode(text.encode()).decode()


def _varied(record, chance):
    def vary(value):
        if chance.random() < 0.2:
            return _value(chance, 3)
        return {key: vary(it) for key, it in value.items()} if isinstance(value, dict) else value

    while True:
        yield {key: vary(value) for key, value in record.items()}
