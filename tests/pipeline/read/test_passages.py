import random

from router.pipeline.read.passages import joined

PIECES = ["Wheat ", "wheat", "fell", " ", ". ", "é", "…", "a long passage of text " * 7]


def test_an_excerpt_is_not_read_twice():
    assert joined(["Wheat fell…", "Today, wheat fell again.", "Corn rose"]) == (
        "Today, wheat fell again.\nCorn rose"
    )


def test_a_text_that_opens_another_is_dropped_whichever_comes_first():
    chance = random.Random(0)
    for _ in range(3000):
        opening, rest = ("".join(chance.choices(PIECES, k=chance.randint(0, 4))) for _ in range(2))
        whole = opening + rest
        assert joined([opening, whole]) == joined([whole, opening]) == whole.strip()
