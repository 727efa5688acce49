import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.errors import RouterWarning
from router.storage.text import decode_text

GERMAN = "text,label\r\nDie Rechnung für März ist falsch,Büro\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_unicode_is_read_without_a_warning(encoding):
    with warnings.catch_warnings(action="error"):
        assert decode_text(GERMAN.encode(encoding), "a.csv") == (GERMAN, True)


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"], exclude_characters="\ufeff")))
def test_valid_utf8_is_never_taken_for_something_else(text):
    assert decode_text(text.encode(), "a.csv") == (text, True)


@pytest.mark.parametrize("text", ["x +AGEAYQ- y", "a ~{<:Ky2;S{#,~} b", "a: b\x1a"])
def test_ascii_is_never_taken_for_something_else(text):
    assert decode_text(text.encode(), "a.csv") == (text, True)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (GERMAN, "cp1252"),
        ("plain words,other\n" * 20_000 + "naïve café,food\n", "cp1252"),
        ("text,label\nСчёт неверный за март,оплата\n", "cp1251"),
        ("text,label\n請求書が間違っています,請求\n", "cp932"),
    ],
    ids=["german", "late", "russian", "japanese"],
)
def test_a_legacy_file_is_read_with_a_warning(text, encoding):
    with pytest.warns(RouterWarning, match="a.csv is not Unicode"):
        assert decode_text(text.encode(encoding), "a.csv") == (text, False)
