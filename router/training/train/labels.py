"""Topics as matrices of messages x topics. A topic that is not listed is left out."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy.sparse import csr_array

from router.kernels.arrays import Flags
from router.training.datasets.example import Example


def label_matrix(examples: Sequence[Example], topics: Sequence[str]) -> csr_array:
    return _matrix([example.topics for example in examples], topics)


def labels_of(examples: Sequence[Example], topics: Sequence[str]) -> Flags:
    return flags_of([example.topics for example in examples], topics)


def flags_of(assigned: Sequence[Collection[str]], topics: Sequence[str]) -> Flags:
    return np.asarray(_matrix(assigned, topics).toarray())


def _matrix(assigned: Sequence[Collection[str]], topics: Sequence[str]) -> csr_array:
    column = {topic: index for index, topic in enumerate(topics)}
    rows = [sorted({column[name] for name in names if name in column}) for names in assigned]
    columns = np.array([index for row in rows for index in row], np.int32)
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return csr_array((np.ones(len(columns), bool), columns, starts), (len(rows), len(topics)))
