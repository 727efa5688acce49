"""The indexes, against plain twins."""

from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.message import Message
from router.pipeline.classify.characters import current
from router.pipeline.classify.texts import pack
from router.pipeline.classify.words import words
from router.pipeline.rules.matching import Globs, Phrases, members


@given(
    st.lists(st.text("aB*", min_size=1, max_size=6), max_size=8),
    st.text("Ab", min_size=1, max_size=7),
)
def test_globs_agree_with_fnmatch(patterns, text):
    globs = Globs()
    for index, pattern in enumerate(patterns):
        globs.add(pattern, 1 << index)
    expected = [n for n, it in enumerate(patterns) if fnmatchcase(text.lower(), it.lower())]
    assert list(members(globs.find([text])[0])) == expected


def test_a_pattern_that_would_make_a_regular_expression_backtrack_for_ever_is_answered():
    globs = Globs()
    globs.add("*a" * 50 + "*b*", 1)
    assert globs.find(["a" * 1_000_000, "a" * 1_000_000 + "b"]) == [0, 1]


def texts(least, most):
    pieces = st.sampled_from(["a ", "B-", "ß ", "SS ", "票", "发"])
    return st.lists(pieces, min_size=least, max_size=most).map("".join)


@pytest.mark.slow
@given(
    st.lists(texts(1, 3), min_size=1, max_size=6, unique=True),
    st.lists(st.builds(Message, st.just(""), texts(0, 3), texts(0, 8)), max_size=4),
)
def test_phrases_agree_with_the_words_that_are_read(phrases, messages):
    def read(text):
        return f" {' '.join(words(Message('', body=text)))} "

    found = Phrases({it: 1 << n for n, it in enumerate(phrases)}, current()).find(pack(messages))
    assert [list(members(bits)) for bits in found] == [
        [n for n, it in enumerate(phrases) if read(it) in read(m.title) or read(it) in read(m.body)]
        for m in messages
    ]


def test_long_messages_keep_their_own_answers():
    messages = [Message("", body="word " * 70_000 + end) for end in ("end", "", "", "end", "")]
    assert Phrases({"word end": 1}, current()).find(pack(messages)) == [1, 0, 0, 1, 0]
