"""Term weights: high for a word that is rare, and that keeps to few topics."""

import numpy as np
from scipy.sparse import csr_array, hstack

from router.kernels.arrays import Doubles, Floats, Longs
from router.model.contents import Weighting

_TELLING_POWER = 0.35
_TELLING_FLOOR = 0.05
_PRIOR_MESSAGES = 2  # a word seen this often is believed halfway


def term_weights(counts: csr_array, labels: csr_array) -> Floats:
    """Idf, times a power of how far the word's topics are from everyone's. 0 if never seen."""
    present = presence(counts)
    messages = np.bincount(present.indices, minlength=counts.shape[1])
    idf = np.log((1 + counts.shape[0]) / (1 + messages)) + 1
    telling = (_TELLING_FLOOR + _divergence(present, labels, messages)) ** _TELLING_POWER
    return np.asarray(idf * telling * (messages > 0), np.float32)


def presence(counts: csr_array) -> csr_array:
    return csr_array((np.ones_like(counts.data), counts.indices, counts.indptr), counts.shape)


def vectors(counts: csr_array, weighting: Weighting) -> csr_array:
    """What the SVM multiplies its weights by when it routes."""
    times = np.minimum(counts.data, len(weighting.frequency) - 1).astype(np.intp)
    values = weighting.frequency[times] * weighting.terms[counts.indices]
    if weighting.normalised:
        owners = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
        values /= np.sqrt(np.bincount(owners, values * values))[owners]
    return csr_array((values, counts.indices, counts.indptr), counts.shape)


def _divergence(present: csr_array, labels: csr_array, messages: Longs) -> Doubles:
    """Kullback-Leibler, of each word's smoothed topic shares from the overall ones."""
    unlabelled = csr_array((np.diff(labels.indptr) == 0)[:, None])
    classes = hstack([labels, unlabelled], format="csr").astype(np.float32)
    overall = classes.sum(0, dtype=np.float64) / classes.sum(dtype=np.float64)
    joint = (present.T @ classes).tocoo()
    word, topic, size = joint.row, joint.col, len(messages)
    doubt = _PRIOR_MESSAGES / (messages + _PRIOR_MESSAGES)
    seen = joint.data / np.bincount(word, joint.data, size)[word]
    share = (1 - doubt[word]) * seen + doubt[word] * overall[topic]
    where_seen = np.bincount(word, share * np.log(share / overall[topic]), size)
    elsewhere = (1 - np.bincount(word, overall[topic], size)) * doubt * np.log(doubt)
    return np.asarray(np.maximum(where_seen + elsewhere, 0))
