"""The words that set each group of messages apart, and a name made of them."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from router.kernels.arrays import Longs
from router.training.train.terms import presence

_WORDS = 8
_NAME_WORDS = 2
_LEAST_LIFT = 2.0  # so the stop words of any language fail, since every group has them
_FILLERS = ENGLISH_STOP_WORDS | set(
    "hi hello dear thank thanks regards cheers sincerely wrote write writes said say says just "
    "like don doesn didn isn ve ll does doe did ha wa ok".split()
)


def telling_words(
    counts: csr_array, groups: Longs, spellings: Sequence[str], unfit: Iterable[str]
) -> list[list[str]]:
    """For each group, the words that many of its messages have and few others do."""
    banned = _FILLERS | set(unfit)
    present = presence(counts)
    everywhere, sizes = present.sum(0), np.bincount(groups)
    usable = np.array([_is_word(it) and it not in banned for it in spellings], bool)
    columns = np.flatnonzero(usable & (everywhere >= min(2, sizes.min())))
    found = []
    for group, size in enumerate(sizes):
        inside = present[groups == group].sum(0)[columns]
        outside = (everywhere[columns] - inside + 0.5) / (len(groups) - size + 1)
        lift = np.maximum(inside / size / outside, 1e-9) if len(sizes) > 1 else _LEAST_LIFT
        scores = inside * np.log(lift) * (lift >= _LEAST_LIFT)
        best = np.argsort(-scores, kind="stable")[:_WORDS]
        found.append([spellings[columns[at]] for at in best if scores[at] > 0])
    return found


def names(words: Sequence[Sequence[str]]) -> list[str]:
    """No two are the same."""
    found: list[str] = []
    for number, own in enumerate(words, 1):
        longer = ("-".join(own[:length]) for length in range(_NAME_WORDS, _WORDS + 1))
        found.append(next((it for it in longer if it and it not in found), f"group-{number}"))
    return found


def _is_word(spelling: str) -> bool:
    has_letters = any(map(str.isalpha, spelling)) and not spelling[0].isdigit()
    return has_letters and len(spelling) > 1 and ":" not in spelling
