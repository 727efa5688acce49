import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.message import Message
from router.pipeline.classify import characters
from router.pipeline.classify.texts import pack
from router.pipeline.classify.words import STANDARD, WORD, features, spellings, word_counts, words


def read(text):
    return words(Message("", body=text))


def listed(message):
    texts = pack([message])
    found = features(texts, characters.current(), STANDARD)
    return found, spellings(texts, found, range(len(found.keys)), characters.current())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Wheat PRICES, up 3.5%!", "wheat prices up 3 5"),
        ("snake_case isn't-one", "snake case isn t one"),
        ("Straße STRASSE", "strasse strasse"),
        ("ΟΔΟΣ οδος", "οδοσ οδοσ"),
        ("İstanbul i\u0307stanbul", "istanbul istanbul"),
        ("KAPI kapı Kapı IŞIK ışık", "kapi kapi kapi işik işik"),
        ("شُكْرًا شكرا ٱلْكِتَٰبُ", "شكرا شكرا الكتب"),
        ("שָׁלוֹם שלום", "שלום שלום"),
        ("за\u0301мок замок", "замок замок"),
        ("학교에서 Apple은 집", "학교에서 학교 apple은 apple 집"),
        ("cafe\u0301 café", "café café"),
        ("Viê\u0323t", "việt"),
        ("\u1112\u1161\u11ab글 안내", "한글 안내"),
        ("ＦＲＥＥ 𝐟𝐫𝐞𝐞 ﬁnal", "free free final"),
        ("in\u00advi\u200bsi\u2060ble\ufeff \u034f\u200c", "invisible"),
        ("हिन्दी समाचार", "हिन्दी समाचार"),
        ("GDP增长8%", "gdp 增 长 8"),
        ("ｶﾞｽです", "ガ ス で す"),
        ("น้ำดี", "น้ ำ ดี"),
        ("rain🌧️today\x00now", "rain today now"),
        ("", ""),
    ],
)
def test_words(text, expected):
    assert read(text) == expected.split()


@given(st.text(st.characters(max_codepoint=127)))
def test_ascii_words_are_runs_of_letters_and_digits(text):
    assert read(text) == re.findall("[a-z0-9]+", text.lower().replace("\x1f", ""))


@given(st.text())
def test_composed_and_decomposed_text_have_the_same_words(text):
    assert read(unicodedata.normalize("NFD", text)) == read(unicodedata.normalize("NFC", text))


@given(st.lists(st.text("aAbｂ\u00adßsé1", min_size=1, max_size=20), max_size=12))
def test_two_words_share_a_key_exactly_when_they_are_spelled_alike(parts):
    text = " ".join(parts)
    found, spelled = listed(Message("", body=f"{text} {' '.join(read(text))}"))
    assert (
        len(set(found.keys)) == len(set(spelled)) == len(set(zip(found.keys, spelled, strict=True)))
    )


@given(st.text(), st.text())
def test_words_never_run_from_one_field_into_the_next(title, body):
    message = Message("", title, body)
    assert words(message) == read(title) + read(body)
    kinds = listed(message)[0].kinds
    assert word_counts([message], characters.current()).tolist() == [sum(kinds == WORD)]


@pytest.mark.parametrize("noun", ["집", "학교", "회의", "고양이", "고객센터", "GDP"])
@pytest.mark.parametrize("particle", ["이", "가", "은", "는", "을", "를", "에서", "으로", "까지"])
def test_a_korean_noun_shares_a_key_with_itself_plus_a_particle(noun, particle):
    alone, joined, other = (
        set(listed(Message("", body=it))[0].keys)
        for it in (noun, noun + particle, "환불" + particle)
    )
    assert alone & joined
    assert not other & joined


def test_neighbours_in_a_script_without_spaces_are_also_a_pair():
    assert listed(Message("", "股市", "上涨 了"))[1] == [
        "股",
        "市",
        "股市",
        "上",
        "涨",
        "上涨",
        "了",
    ]


def test_addresses_are_features_of_their_own_but_not_words():
    message = Message(
        "", "Hi", "there", "Desk", "desk@example.com", "news.example.org", "a@b.org c@d.org"
    )
    found, spelled = listed(message)
    assert words(message) == ["desk", "desk", "example", "com", "hi", "there"]
    assert [word for word, kind in zip(spelled, found.kinds, strict=True) if kind != WORD] == [
        "from:desk@example.com",
        "domain:example.com",
        "list:news.example.org",
        "to:a@b.org",
        "to:c@d.org",
    ]


def test_a_models_own_tables_decide_what_a_letter_is():
    table = characters.current().table.copy()
    table[ord("é")] = characters.SEPARATOR
    pinned = characters.current()._replace(table=table)
    assert words(Message("", body="débit"), pinned) == ["d", "bit"]
