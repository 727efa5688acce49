import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from router import unicode
from router.unicode import normalized

COMBINABLE = "ae ç\u0301\u0323\u0344\u1100\u1161\u11a8ㄱㅏｶﾞか\u3099\u0b47\u0b3e\u0f73"


@settings(derandomize=True, max_examples=50)
@given(st.text(COMBINABLE, min_size=2, max_size=12), st.sampled_from(["NFC", "NFD", "NFKC"]))
def test_no_cut_between_pieces_changes_the_result(cluster, form):
    for lead in range(244, 257):
        text = "x" * lead + cluster
        assert normalized(form, text) == unicodedata.normalize(form, text)


@pytest.mark.parametrize("marks", ["\u0301\u0323", "\u0f73", "ﾞ\u0301"])
def test_a_long_run_of_marks_is_never_sorted_whole(marks, monkeypatch):
    lengths = []
    monkeypatch.setattr(unicode, "normalize", lambda _, text: lengths.append(len(text)) or text)
    text = "a" + marks * 10_000
    assert normalized("NFKC", text) == text
    assert max(lengths) < 500
