"""A linear SVM for many topics at once: squared hinge loss, by dual coordinate descent.

The method is liblinear's (Hsieh and others, 2008). One pass over a message's words serves
every topic, so the inner loops run over topics and are vectorised.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from router.kernels.arrays import Flags, Floats, Ints, Longs
from router.kernels.compiled import kernel

# The bias is not learned: with few topics a learned one would lean towards yes, and file a text
# that shows no sign of any of them.
BIAS = np.float32(-1)
MAX_EPOCHS = 40
TOLERANCE = 0.02  # the largest violation of a margin at which a pass counts as the last


class Linear(NamedTuple):
    weights: Floats  # words x topics
    bias: Floats


class _Problem(NamedTuple):
    starts: Longs
    rows: Ints
    values: Floats
    signs: Floats  # messages x topics, +1 or -1
    softness: Floats  # messages x topics, 1 / (2 cost)


def fit_svm(
    features: csr_array, labels: Flags, costs: Floats, prior: Floats | None = None
) -> Linear:
    """Minimise |w - prior|^2 / 2 + sum(cost * max(0, 1 - sign * (w.x + BIAS))^2) for each topic.

    `prior` is words x topics, and is overwritten.
    """
    count, topics = labels.shape
    problem = _Problem(
        features.indptr.astype(np.int64),
        features.indices.astype(np.int32, copy=False),
        features.data.astype(np.float32, copy=False),
        np.ascontiguousarray(np.where(labels, np.float32(1), np.float32(-1))),
        np.ascontiguousarray(0.5 / costs, np.float32),
    )
    start = np.zeros((features.shape[1], topics), np.float32) if prior is None else prior
    fitted = Linear(start, np.full(topics, BIAS))
    duals = np.zeros((count, topics), np.float32)
    step = np.zeros(topics, np.float32)
    shuffler = np.random.RandomState(0)
    for _ in range(MAX_EPOCHS):
        if _descend(problem, shuffler.permutation(count), fitted, duals, step) < TOLERANCE:
            break
    return fitted


@kernel
def _descend(problem: _Problem, order: Longs, fitted: Linear, duals: Floats, step: Floats) -> float:
    weights, bias = fitted
    topics = len(bias)
    worst = 0.0
    for message in order:
        first, last = problem.starts[message], problem.starts[message + 1]
        square = np.float32(0)
        for topic in range(topics):
            step[topic] = bias[topic]
        for at in range(first, last):
            value, row = problem.values[at], weights[problem.rows[at]]
            square += value * value
            for topic in range(topics):
                step[topic] += value * row[topic]

        for topic in range(topics):
            sign, softness = problem.signs[message, topic], problem.softness[message, topic]
            dual = duals[message, topic]
            gradient = sign * step[topic] - np.float32(1) + dual * softness
            change = max(-gradient / (square + softness), -dual)
            duals[message, topic] = dual + change
            step[topic] = sign * change
            worst = max(worst, abs(change) * (square + softness))

        for at in range(first, last):
            value, row = problem.values[at], weights[problem.rows[at]]
            for topic in range(topics):
                row[topic] += value * step[topic]
    return worst
