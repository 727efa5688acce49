import random
import re

from router.pipeline.read.passages import joined, joined_pair

PIECES = ["Wheat ", "wheat", "fell", " ", ". ", "é", "…", "a long passage of text " * 7]


def test_an_excerpt_is_not_read_twice():
    assert joined(["Wheat fell…", "Today, wheat fell again.", "Corn rose"]) == (
        "Today, wheat fell again.\nCorn rose"
    )


def test_a_pair_gives_the_words_of_the_general_case():
    chance = random.Random(0)
    for _ in range(3000):
        pair = ["".join(chance.choices(PIECES, k=chance.randint(0, 4))) for _ in range(2)]
        assert re.findall(r"\w+", joined_pair(*pair)) == re.findall(r"\w+", joined(pair)), pair
