"""The classifiers that the two papers compare, with the settings that the papers give them."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.special import betaln, xlogy
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import BernoulliNB
from sklearn.neighbors import NearestNeighbors
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from router.kernels.arrays import Doubles, Flags, Longs
from router.studies.samples import Sample
from router.training.train import dumais
from router.training.train.corpus import presence
from router.training.train.dumais import USUAL_COSTS, WORDS, Costs, best_words, messages_with

Scorer = Callable[[csr_array], Doubles]  # a row a message; higher is likelier
Method = Callable[[Sample], Scorer]  # its scorer has a column a topic
Learner = Callable[[csr_array, Flags], Scorer]  # one topic; needs messages on both sides

_CERTAIN = 50.0  # log odds
_BAYES_WORDS = 50
PARENTS = 2  # of a word, in the Bayes net

# The decision tree's prior.
PARAMETER_PRIOR = 0.1  # a split adds one leaf, and so one parameter
EQUIVALENT_SAMPLE = 10.0  # imagined examples, half of them on each side
# The share of its parent's imagined examples that a child has: all, or half as in BDeu.
LEAF_PRIORS = {"whole": 1.0, "halved": 0.5}

# Lee's baselines.
NEIGHBOURS = 45
HIDDEN_UNITS = 64
NET_WORDS = 3000
_NET_BATCH = 200
_NET_STEPS = 600
_NET_EPOCHS = (15, 100)  # little data gets more passes


def select(train: Sample, words: int) -> list[Longs]:
    """Each topic's most informative words, the best first."""
    return [best_words(train.counts, positive, words) for positive in train.labels.T]


def on_best_words(learner: Learner, words: int, train: Sample) -> Scorer:
    return on_words(learner, select(train, words), train)


def on_words(learner: Learner, chosen: Sequence[Longs], train: Sample) -> Scorer:
    """One classifier a topic, with its chosen words as binary features."""
    present = presence(train.counts).tocsc()
    scorers = [
        learn(learner, present[:, columns].tocsr(), positive)
        for columns, positive in zip(chosen, train.labels.T, strict=True)
    ]

    def score(counts: csr_array) -> Doubles:
        by_word, topics = presence(counts).tocsc(), zip(scorers, chosen, strict=True)
        return np.column_stack([scorer(by_word[:, columns].tocsr()) for scorer, columns in topics])

    return score


def learn(learner: Learner, features: csr_array, positive: Flags) -> Scorer:
    """With one side missing or no words, every message gets the same answer."""
    if positive.any() and not positive.all() and features.shape[1]:
        return learner(features, positive)
    answer = _CERTAIN if positive.mean() > 0.5 else -_CERTAIN
    return lambda unseen: np.full(unseen.shape[0], answer)


def find_similar(train: Sample) -> Scorer:
    """The Jaccard similarity of a tf-idf vector x to a centroid c: x.c / (x.x + c.c - x.c)."""
    holders = messages_with(train.counts)
    weighting = diags_array(np.log(len(train.labels) / np.maximum(holders, 1)) * (holders > 1))
    members = csr_array(train.labels / np.maximum(train.labels.sum(0), 1))
    centroids = (train.counts @ weighting).T @ members
    sizes = centroids.power(2).sum(0)

    def score(counts: csr_array) -> Doubles:
        vectors = counts @ weighting
        shared = (vectors @ centroids).toarray()
        either = vectors.power(2).sum(1)[:, None] + sizes - shared
        return np.asarray(np.divide(shared, either, out=np.zeros_like(shared), where=either > 0))

    return score


def decision_tree(present: csr_array, positive: Flags, leaf_prior: str = "whole") -> Scorer:
    """Scores are the log odds of a leaf's probability."""
    held, inherited = present.astype(bool).toarray(), LEAF_PRIORS[leaf_prior]

    def grow(rows: Longs, imagined: float) -> Callable[[Flags], Doubles]:
        """Splits on the best word for as long as that raises the posterior."""
        yes, no = rows[positive[rows]], rows[~positive[rows]]
        gains = split_gains(present[yes], present[no], imagined, inherited)
        if gains.max() <= 0:
            log_odds = np.log((len(yes) + imagined) / (len(no) + imagined))
            return lambda unseen: np.full(len(unseen), log_odds)
        word = gains.argmax()
        with_word = grow(rows[held[rows, word]], imagined * inherited)
        without = grow(rows[~held[rows, word]], imagined * inherited)
        return lambda unseen: np.where(unseen[:, word], with_word(unseen), without(unseen))

    tree = grow(np.arange(len(positive)), EQUIVALENT_SAMPLE / 2)
    return lambda unseen: tree(unseen.astype(bool).toarray())


def split_gains(
    inside: csr_array, outside: csr_array, imagined: float, inherited: float
) -> Doubles:
    """By word: the log of the posterior after a split on it, over the posterior before."""
    all_yes, all_no = inside.shape[0], outside.shape[0]
    yes, no = messages_with(inside), messages_with(outside)
    each = imagined * inherited
    after = _likelihood(yes, no, each) + _likelihood(all_yes - yes, all_no - no, each)
    gains = after - _likelihood(all_yes, all_no, imagined) + np.log(PARAMETER_PRIOR)
    return np.where((yes + no > 0) & (yes + no < all_yes + all_no), gains, -np.inf)


def _likelihood(yes: Longs | int, no: Longs | int, imagined: float) -> Doubles:
    """A leaf's log marginal likelihood, with `imagined` prior examples on each side."""
    return np.asarray(betaln(yes + imagined, no + imagined) - betaln(imagined, imagined))


def bayes_net(present: csr_array, positive: Flags, most_parents: int = PARENTS) -> Scorer:
    """Scores are log odds. Columns must come in falling order of mutual information."""
    words = present.toarray()
    parents = structure(words, positive, most_parents)
    families = [np.r_[own, word] for word, own in enumerate(parents)]
    tables = [_log_ratios(_states(words, family), len(family), positive) for family in families]
    prior = np.log(positive.sum() / (~positive).sum())

    def score(unseen: csr_array) -> Doubles:
        held, parts = unseen.toarray(), zip(tables, families, strict=True)
        return np.asarray(prior + sum(table[_states(held, family)] for table, family in parts))

    return score


def structure(words: Doubles, positive: Flags, most_parents: int = PARENTS) -> list[Longs]:
    """Each word's parents: the earlier words that say most about it once the topic is known."""
    information = _pair_information(words[positive]) + _pair_information(words[~positive])
    return [
        np.argsort(-information[word, :word], kind="stable")[:most_parents]
        for word in range(words.shape[1])
    ]


def _pair_information(words: Doubles) -> Doubles:
    """The mutual information of every two words, times the number of messages."""
    size, both, holders = len(words), words.T @ words, words.sum(0)
    first, second = holders[:, None], holders[None, :]
    cells = (size - first - second + both, second - both, first - both, both)
    margins = product((size - first, first), (size - second, second))
    expected = (np.maximum(row * column, 1) for row, column in margins)
    pairs = zip(cells, expected, strict=True)
    return np.asarray(sum(xlogy(cell, cell * size / by_chance) for cell, by_chance in pairs))


def _states(words: Doubles, family: Longs) -> Longs:
    """The family's presence as a binary number, whose last digit is the word's own."""
    return np.asarray(words[:, family] @ 2.0 ** np.arange(len(family))[::-1], np.int64)


def _log_ratios(states: Longs, digits: int, positive: Flags) -> Doubles:
    """By state: ln P(word | parents, topic) - ln P(word | parents, others), Laplace-smoothed."""
    sides = [np.bincount(states[side], minlength=2**digits) + 1 for side in (positive, ~positive)]
    counts = np.reshape(sides, (2, -1, 2))
    inside, outside = np.log(counts / counts.sum(2, keepdims=True))
    return np.asarray(inside - outside).ravel()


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


def naive_bayes(present: csr_array, positive: Flags) -> Scorer:
    """Scores are log odds."""
    fitted = BernoulliNB().fit(present, positive)
    return lambda unseen: np.diff(fitted.predict_joint_log_proba(unseen))[:, 0]


def svm(present: csr_array, positive: Flags, costs: Costs = USUAL_COSTS) -> Scorer:
    """Scores are log odds."""
    return dumais.calibrated_svm(present, positive, costs).scores


def learners(costs: Costs = USUAL_COSTS, prior: str = "whole") -> dict[str, tuple[Learner, int]]:
    """The methods that select words, and how many each keeps."""
    return {
        "naive_bayes": (naive_bayes, _BAYES_WORDS),
        "bayes_net": (bayes_net, _BAYES_WORDS),
        "decision_tree": (partial(decision_tree, leaf_prior=prior), WORDS),
        "svm": (partial(svm, costs=costs), WORDS),
    }


DUMAIS: dict[str, Method] = {
    "find_similar": find_similar,
    **{name: partial(on_best_words, *setting) for name, setting in learners().items()},
}
BASELINES: dict[str, Method] = {
    "all_words_svm": all_words_svm,
    "knn": nearest_neighbours,
    "least_squares": least_squares,
    "neural_net": neural_net,
}
