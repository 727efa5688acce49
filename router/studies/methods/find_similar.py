"""Find Similar: Rocchio's method with positive examples only."""

import numpy as np
from scipy.sparse import csr_array

from router.kernels.arrays import Doubles
from router.studies.features import Sample
from router.studies.methods.scoring import Scorer
from router.training.train.dumais import messages_with


def find_similar(train: Sample) -> Scorer:
    """The Jaccard similarity of a tf-idf vector x to a centroid c: x.c / (x.x + c.c - x.c)."""
    holders = messages_with(train.counts)
    idf = np.log(len(train.labels) / np.maximum(holders, 1)) * (holders > 1)
    members = csr_array(train.labels / np.maximum(train.labels.sum(0), 1))
    centroids = _weighted(train.counts, idf).T @ members
    sizes = centroids.power(2).sum(0)

    def score(counts: csr_array) -> Doubles:
        vectors = _weighted(counts, idf)
        shared = (vectors @ centroids).toarray()
        either = vectors.power(2).sum(1)[:, None] + sizes - shared
        return np.asarray(np.divide(shared, either, out=np.zeros_like(shared), where=either > 0))

    return score


def _weighted(counts: csr_array, idf: Doubles) -> csr_array:
    values = counts.data * idf[counts.indices]
    return csr_array((values, counts.indices, counts.indptr), counts.shape)
