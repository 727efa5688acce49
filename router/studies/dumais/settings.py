"""The two settings that the paper leaves open, chosen on the validation stories."""

import math
from functools import partial

from router.studies.features import Sample
from router.studies.measures import breakeven
from router.studies.methods.catalogue import svm
from router.studies.methods.decision_tree import LEAF_PRIORS, decision_tree
from router.studies.methods.scoring import Learner, on_words, select
from router.studies.splits import Results
from router.train.dumais import WORDS
from router.train.trainer import Progress

COSTS = (0.02, 0.05, 0.1, 0.2)


def choose(fitting: Sample, validation: Sample, progress: Progress) -> Results:
    chosen = select(fitting, WORDS)

    def figure(learner: Learner, share: float) -> float:
        progress("Dumais: settings", share)
        return breakeven(on_words(learner, chosen, fitting)(validation.counts), validation.labels)

    by_cost = {cost: figure(partial(svm, cost=cost), 0.25 / len(COSTS)) for cost in COSTS}
    by_prior = {name: figure(partial(decision_tree, leaf_prior=name), 0) for name in LEAF_PRIORS}
    cost, error = smallest_near_best(by_cost, int(validation.labels.sum()))
    return {
        "cost": cost,
        "by_cost": {str(tried): it for tried, it in by_cost.items()},
        "standard_error": error,
        "leaf_prior": max(by_prior, key=by_prior.__getitem__),
        "by_leaf_prior": by_prior,
    }


def smallest_near_best(by_cost: dict[float, float], relevant: int) -> tuple[float, float]:
    """The one-standard-error rule: the most regularized model that noise cannot tell from the best.

    Returns its C, and the standard error of a percentage of `relevant` pairs.
    """
    best = max(by_cost.values())
    error = math.sqrt(max(best * (100 - best), 0) / max(relevant, 1))
    return min(cost for cost, figure in by_cost.items() if figure >= best - error), error
