"""The settings that the paper leaves open, chosen on the validation stories."""

import math
from functools import partial
from itertools import product

from router.kernels.arrays import Flags
from router.studies.features import Sample
from router.studies.measures import breakeven
from router.studies.methods.catalogue import learners, svm
from router.studies.methods.decision_tree import LEAF_PRIORS, decision_tree
from router.studies.methods.scoring import Learner, on_words, select
from router.studies.splits import Results
from router.training.train.dumais import WORDS, Costs
from router.training.train.trainer import Progress

COSTS = (0.02, 0.05, 0.1, 0.2)
BALANCES = (0.0, 0.25, 0.5)


def choose(
    fitting: Sample, validation: Sample, lists: dict[str, Flags], progress: Progress
) -> Results:
    """First C and the tree's prior, on all words. Then each method's word list and balance."""
    chosen = {name: select(fitting.only(words), WORDS) for name, words in lists.items()}
    trials = len(COSTS) + len(LEAF_PRIORS) + len(lists) * (len(BALANCES) + len(learners()) - 1)

    def figure(learner: Learner, words: int = WORDS, among: str = "all") -> float:
        progress("Dumais: settings", 0.25 / trials)
        scorer = on_words(learner, [columns[:words] for columns in chosen[among]], fitting)
        return breakeven(scorer(validation.counts), validation.labels)

    by_cost = {cost: figure(partial(svm, costs=Costs(cost, 0))) for cost in COSTS}
    by_prior = {name: figure(partial(decision_tree, leaf_prior=name)) for name in LEAF_PRIORS}
    cost, error = smallest_near_best(by_cost, int(validation.labels.sum()))
    prior = max(by_prior, key=by_prior.__getitem__)

    by_both = {
        (among, balance): figure(partial(svm, costs=Costs(cost, balance)), WORDS, among)
        for among, balance in product(lists, BALANCES)
    }
    svm_list, balance = max(by_both, key=by_both.__getitem__)
    by_list = {
        name: {
            among: by_both[among, balance] if name == "svm" else figure(*setting, among)
            for among in lists
        }
        for name, setting in learners(leaf_prior=prior).items()
    }
    return {
        "cost": cost,
        "by_cost": {str(tried): it for tried, it in by_cost.items()},
        "standard_error": error,
        "balance": balance,
        "by_balance": {str(tried): by_both[svm_list, tried] for tried in BALANCES},
        "leaf_prior": prior,
        "by_leaf_prior": by_prior,
        "word_list": {name: max(own, key=own.__getitem__) for name, own in by_list.items()},
        "by_word_list": by_list,
    }


def smallest_near_best(by_cost: dict[float, float], relevant: int) -> tuple[float, float]:
    """The one-standard-error rule: the most regularized model that noise cannot tell from the best.

    Returns its C, and the standard error of a percentage of `relevant` pairs.
    """
    best = max(by_cost.values())
    error = math.sqrt(max(best * (100 - best), 0) / max(relevant, 1))
    return min(cost for cost, figure in by_cost.items() if figure >= best - error), error
