"""The words that a method may select from. The paper does not say which its indexer kept."""

from collections.abc import Sequence

import numpy as np

from router.kernels.arrays import Flags

TITLES = {
    "all": "all words",
    "content": "all but function words",
    "letters": "all but function words and numbers",
}
# scikit-learn's stop list will not do: it holds "interest".
_FUNCTION_WORDS = frozenset(
    """
    a an the this that these those each every some any no all both either neither such other
    i me my we us our you your he him his she her it its they them their
    who whom whose which what when where why how there here
    am is are was were be been being has have had having do does did
    will would shall should can could may might must
    and or but nor so if then than because while although though whether as
    of in on at to for from by with without about into onto over under between through during
    before after since until against among within upon
    not also only just very too s t
    """.split()
)


def word_lists(spellings: Sequence[str]) -> dict[str, Flags]:
    """By list, which of the words it keeps. A title word is spelled "word (title)"."""
    words = [spelling.split()[0] for spelling in spellings]
    content = np.array([word not in _FUNCTION_WORDS for word in words], bool)
    numbers = np.array([any(map(str.isdigit, word)) for word in words], bool)
    return {"all": np.ones_like(content), "content": content, "letters": content & ~numbers}
