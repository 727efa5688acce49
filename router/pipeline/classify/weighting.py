"""The ways of counting words that a model can be trained with. The model keeps its own copy."""

import numpy as np

from router.model.contents import FIELDS, Weighting

_COUNTS = np.arange(256)

# By field: sender, origin tags, title, body, recipient tags. Chosen on held-out training data
# of news, Usenet posts and mail together.
STANDARD = Weighting(
    gains=np.array([0.0, 0.0, 1.3, 1.0, 0.0], np.float32),  # who sent it never raises a priority
    counts=np.array([1, 2, 4, 1, 1], np.int32),
    lead_counts=np.array([1, 2, 4, 2, 1], np.int32),
    lead=30,
    title_salt=0,
    frequency=np.log(np.maximum(_COUNTS, 1), dtype=np.float32) + (_COUNTS > 0),
    terms=np.zeros(0, np.float32),
    unknown=0.0,
    normalised=True,
)

# Dumais and others: a word is present or not, and title words are distinct from body words.
BINARY = STANDARD._replace(
    title_salt=0x5BD1E9955BD1E995, frequency=(_COUNTS > 0).astype(np.float32), normalised=False
)

# Lee: evidence is the same wherever a word stands. Only the SVM reads recipients.
EVEN_GAINS = np.array([1] * (FIELDS - 1) + [0], np.float32)
