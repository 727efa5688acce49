"""Gathers weights, a block of topics at a time, into the model's tables."""

import numpy as np

from router.kernels.arrays import aligned
from router.model.contents import Weights
from router.training.train.svm_solver import Linear

DENSE_CELLS = 12_000_000  # 48 MB a table
RARE_TOPICS = 16
_ROWS_AT_ONCE = 2000


def empty_tables(rows: int, width: int, dense_cells: int | None) -> Weights:
    """With `dense_cells` None, every word keeps a weight for every topic."""
    all_dense = dense_cells is None or width <= 2 * RARE_TOPICS
    frequent = rows if all_dense else min(rows, (dense_cells or 0) // width)
    rare = (rows - frequent, RARE_TOPICS)
    return Weights(
        evidence=aligned((frequent, width)),
        svm=aligned((frequent, width)),
        rare_topics=np.zeros(rare, np.int32),
        rare_evidence=np.zeros(rare, np.float32),
        rare_svm=np.zeros(rare, np.float32),
        start=np.zeros(width, np.float32),
        prior=np.zeros(width, np.float32),
        bias=np.zeros(width, np.float32),
    )


def store_block(tables: Weights, first: int, count: int, evidence: Linear, svm: Linear) -> None:
    """Columns 0 to `count` of the two fits become topics `first` onwards."""
    frequent, topics = len(tables.svm), slice(first, first + count)
    tables.evidence[:, topics] = evidence.weights[:frequent, :count]
    tables.svm[:, topics] = svm.weights[:frequent, :count]
    tables.start[topics], tables.bias[topics] = evidence.bias[:count], svm.bias[:count]

    for start in range(0, len(tables.rare_topics), _ROWS_AT_ONCE):
        rare = slice(start, start + _ROWS_AT_ONCE)
        new_svm = svm.weights[frequent:][rare, :count]
        new_topics = np.broadcast_to(np.arange(first, first + count, dtype=np.int32), new_svm.shape)
        kept = (tables.rare_svm[rare], tables.rare_evidence[rare], tables.rare_topics[rare])
        offered = (new_svm, evidence.weights[frequent:][rare, :count], new_topics)
        merged = [np.hstack(pair) for pair in zip(kept, offered, strict=True)]
        largest = np.argsort(-np.abs(merged[0]), axis=1, kind="stable")[:, :RARE_TOPICS]
        for table, candidates in zip(kept, merged, strict=True):
            table[:] = np.take_along_axis(candidates, largest, axis=1)
