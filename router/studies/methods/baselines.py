"""The classifiers that Lee sets his machines beside, all from scikit-learn."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from router.kernels.arrays import Doubles, Flags
from router.studies.features import Sample
from router.studies.methods.scoring import Method, Scorer, learn
from router.training.train.dumais import messages_with

NEIGHBOURS = 45
HIDDEN_UNITS = 64
NET_WORDS = 3000
_NET_BATCH = 200
_NET_STEPS = 600
_NET_EPOCHS = (15, 100)  # little data is gone over more often


def on_tf_idf(fit: Callable[[csr_array, Flags], Scorer]) -> Method:
    """Give `fit` unit vectors of log term frequency times idf."""

    def method(train: Sample) -> Scorer:
        weighting = TfidfTransformer(sublinear_tf=True).fit(train.counts)
        scorer = fit(csr_array(weighting.transform(train.counts)), train.labels)
        return lambda counts: scorer(csr_array(weighting.transform(counts)))

    return method


@on_tf_idf
def nearest_neighbours(vectors: csr_array, labels: Flags) -> Scorer:
    """A topic scores the summed cosines of the neighbours that have it."""
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS, len(labels)), metric="cosine")
    search.fit(vectors)

    def score(unseen: csr_array) -> Doubles:
        near = search.kneighbors_graph(unseen, mode="distance")
        near.data = 1 - near.data
        return np.asarray(near @ labels.astype(np.float64))

    return score


@on_tf_idf
def least_squares(vectors: csr_array, labels: Flags) -> Scorer:
    """With more words than messages the plain fit is not unique, so it has a ridge."""
    fitted = Ridge(solver="sparse_cg", tol=1e-2).fit(vectors, labels.astype(np.float64))
    return lambda unseen: np.reshape(fitted.predict(unseen), (unseen.shape[0], -1))


@on_tf_idf
def neural_net(vectors: csr_array, labels: Flags) -> Scorer:
    """One hidden layer for all topics, over the commonest words."""
    common = np.argsort(-messages_with(vectors), kind="stable")[:NET_WORDS]
    net = MLPClassifier(
        (HIDDEN_UNITS,),
        learning_rate_init=0.01,
        batch_size=min(_NET_BATCH, len(labels)),
        max_iter=int(np.clip(_NET_STEPS * _NET_BATCH // len(labels), *_NET_EPOCHS)),
        random_state=0,
    )
    # An output for "no topic" keeps a lone topic from being taken for a two-class problem.
    outputs = np.column_stack([labels, ~labels.any(1)])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # stops by design
        net.fit(normalize(vectors[:, common]).astype(np.float32), outputs)
    return lambda unseen: net.predict_proba(normalize(unseen[:, common]))[:, :-1]


@on_tf_idf
def all_words_svm(vectors: csr_array, labels: Flags) -> Scorer:
    scorers = [learn(_linear_svm, vectors, positive) for positive in labels.T]
    return lambda unseen: np.column_stack([scorer(unseen) for scorer in scorers])


def _linear_svm(vectors: csr_array, positive: Flags) -> Scorer:
    fitted = LinearSVC(dual=True, tol=1e-2, random_state=0).fit(vectors, positive)
    return lambda unseen: fitted.decision_function(unseen)
