"""The methods by name, with the settings that the papers give them."""

from functools import partial

import numpy as np
from scipy.sparse import csr_array
from sklearn.naive_bayes import BernoulliNB

from router.kernels.arrays import Flags
from router.studies.methods import baselines
from router.studies.methods.bayes_net import bayes_net
from router.studies.methods.decision_tree import decision_tree
from router.studies.methods.find_similar import find_similar
from router.studies.methods.scoring import Learner, Method, Scorer, on_best_words
from router.training.train.dumais import USUAL_COSTS, WORDS, Costs, calibrated_svm

_BAYES_WORDS = 50


def naive_bayes(present: csr_array, positive: Flags) -> Scorer:
    """Scores are log odds."""
    fitted = BernoulliNB().fit(present, positive)
    return lambda unseen: np.diff(fitted.predict_joint_log_proba(unseen))[:, 0]


def svm(present: csr_array, positive: Flags, costs: Costs = USUAL_COSTS) -> Scorer:
    """Scores are log odds."""
    return calibrated_svm(present, positive, costs).scores


def learners(
    costs: Costs = USUAL_COSTS, leaf_prior: str = "whole"
) -> dict[str, tuple[Learner, int]]:
    """The methods that select words, and how many each keeps."""
    return {
        "naive_bayes": (naive_bayes, _BAYES_WORDS),
        "bayes_net": (bayes_net, _BAYES_WORDS),
        "decision_tree": (partial(decision_tree, leaf_prior=leaf_prior), WORDS),
        "svm": (partial(svm, costs=costs), WORDS),
    }


DUMAIS: dict[str, Method] = {
    "find_similar": find_similar,
    **{name: partial(on_best_words, *setting) for name, setting in learners().items()},
}
BASELINES: dict[str, Method] = {
    "all_words_svm": baselines.all_words_svm,
    "knn": baselines.nearest_neighbours,
    "least_squares": baselines.least_squares,
    "neural_net": baselines.neural_net,
}
TITLES = {
    "router": "Router's default",
    "find_similar": "Find Similar",
    "naive_bayes": "Naive Bayes",
    "bayes_net": "Bayes net",
    "decision_tree": "Decision tree",
    "svm": "SVM",
    "all_words_svm": "SVM, all words",
    "knn": "kNN",
    "least_squares": "Least squares",
    "neural_net": "Neural net",
    "random_walk": "Random walk",
    "accumulator": "Accumulator",
}
