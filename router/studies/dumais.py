"""The study of Dumais and others: breakeven points, training times and their variations."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from router.kernels.arrays import Doubles, Flags, Longs
from router.studies import measures, methods, samples
from router.studies.measures import breakeven, timed
from router.studies.methods import LEAF_PRIORS, Learner, Scorer, learners, on_best_words, svm
from router.studies.published import INTEREST_WORDS, TOP_TEN, TOP_TEN_BY_PERCENT, Results
from router.studies.samples import Sample, Sides, Vocabulary, topics_of, validation_split
from router.training.train.corpus import presence
from router.training.train.dumais import WORDS, Costs, best_words, smo
from router.training.train.trainer import Progress

_COSTS = (0.02, 0.05, 0.1, 0.2)  # the SVM's settings that validation chooses among
_BALANCES = (0.0, 0.25, 0.5)
_EXAMPLES = (2, 5, 10, 20, 50)  # of a topic, in the runs with fewer examples
SAMPLES = 5  # random ones, for each of those runs
FREQUENT_PAIR = 5  # a pair of words in this many stories counts as a phrase
_RECALLS = np.linspace(0, 1, 101)
_SHOWN_WORDS = 10

# The words that a method may select from. The paper does not say which its indexer kept.
WORD_LISTS = {
    "all": "all words",
    "content": "all but function words",
    "letters": "all but function words and numbers",
}
# scikit-learn's stop list will not do: it holds "interest".
_FUNCTION_WORDS = frozenset(
    """
    a an the this that these those each every some any no all both either neither such other
    i me my we us our you your he him his she her it its they them their
    who whom whose which what when where why how there here
    am is are was were be been being has have had having do does did
    will would shall should can could may might must
    and or but nor so if then than because while although though whether as
    of in on at to for from by with without about into onto over under between through during
    before after since until against among within upon
    not also only just very too s t
    """.split()
)


class _TopTen(NamedTuple):
    train: Sample
    test: Sample
    costs: Costs


def study(modapte: Sides, progress: Progress) -> Results:
    progress("Dumais: words", 0)
    topics = topics_of([*modapte.train, *modapte.test])
    top, grain = [topics.index(topic) for topic in TOP_TEN], topics.index("grain")
    messages = [example.message for example in modapte.train]
    vocabulary = Vocabulary(messages)
    train = vocabulary.sample(modapte.train, topics)
    test, extraction = timed(vocabulary.sample, modapte.test, topics)
    fitting, validation = validation_split(train)

    spellings = vocabulary.spell(np.arange(len(vocabulary)), messages)
    lists = word_lists(spellings)
    chosen = _choose_settings(fitting, validation, lists, progress)
    costs = Costs(chosen["cost"], chosen["balance"])
    allowed = {name: lists[among] for name, among in chosen["word_list"].items()}

    def fit_all(sample: Sample) -> tuple[dict[str, Scorer], dict[str, float]]:
        """The five scorers, and the time that each took apart from selecting its words."""
        scorers, seconds = {}, {}
        scorers["find_similar"], seconds["find_similar"] = timed(methods.find_similar, sample)
        for name, (learner, words) in learners(costs, chosen["leaf_prior"]).items():
            columns, seconds["selection"] = timed(methods.select, sample.only(allowed[name]), words)
            scorers[name], seconds[name] = timed(methods.on_words, learner, columns, sample)
        return scorers, seconds

    progress("Dumais: thresholds", 0)
    rehearsed, _ = fit_all(fitting)
    progress("Dumais: five methods", 0.2)
    scorers, seconds = fit_all(train)
    progress("Dumais: five methods", 0.2)

    results: Results = {}
    for name, scorer in scorers.items():
        cuts = measures.thresholds(rehearsed[name](validation.counts), validation.labels)
        scores, classifying = timed(scorer, test.counts)
        curve = measures.precision_by_recall(scores[:, grain], test.labels[:, grain], _RECALLS)
        results[name] = {
            **_table(scores, scores >= cuts, test.labels, top),
            "training_seconds_a_topic": seconds[name] / len(topics),
            "classifying_seconds_a_story": classifying / len(scores),
            "grain_precision": curve.tolist(),
        }
    for_svm = train.only(allowed["svm"])
    ten = _TopTen(for_svm.topics(top), test.topics(top), costs)
    parts = {"train": train, "test": test, "fitting": fitting, "validation": validation}
    return {
        **results,
        "data": {
            **{name: len(sample.labels) for name, sample in parts.items()},
            "topics": len(topics),
            "topics_in_test": int(test.labels.any(0).sum()),
            "words": len(vocabulary),
        },
        "settings": chosen,
        "selection_seconds_a_topic": seconds["selection"] / len(topics),
        "extraction_seconds_a_story": extraction / len(test.labels),
        "grain_recall": _RECALLS.tolist(),
        "interest": _weighed_words(for_svm, topics.index("interest"), costs, spellings),
        **_variations(ten, modapte, progress),
    }


def _table(scores: Doubles, assigned: Flags, labels: Flags, top: list[int]) -> Results:
    """True breakeven, and under `at_thresholds` the paper's measure."""

    def column(figure: Callable[[list[int]], float]) -> Results:
        return {
            "top10": figure(top),
            "all": figure(list(range(labels.shape[1]))),
            "topics": {name: figure([at]) for name, at in zip(TOP_TEN, top, strict=True)},
        }

    true = column(lambda at: breakeven(scores[:, at], labels[:, at]))
    mean = column(lambda at: measures.mean_of_precision_and_recall(assigned[:, at], labels[:, at]))
    return {**true, "at_thresholds": mean}


def _weighed_words(train: Sample, topic: int, costs: Costs, spellings: Sequence[str]) -> Results:
    """The SVM's heaviest words each way, and what it makes of those that the paper names."""
    positive = train.labels[:, topic]
    chosen = best_words(train.counts, positive, WORDS)
    weights = smo(presence(train.counts)[:, chosen], positive, costs).weights
    weighed = zip((spellings[column] for column in chosen), weights.tolist(), strict=True)
    falling = sorted(weighed, key=lambda pair: -pair[1])
    named = {word for words in INTEREST_WORDS.values() for word in words}
    return {
        "up": dict(falling[:_SHOWN_WORDS]),
        "down": dict(falling[::-1][:_SHOWN_WORDS]),
        "named": {word: weight for word, weight in falling if word.split()[0] in named},
    }


def word_lists(spellings: Sequence[str]) -> dict[str, Flags]:
    """By list, which of the words it keeps. A title word is spelled "word (title)"."""
    words = [spelling.split()[0] for spelling in spellings]
    content = np.array([word not in _FUNCTION_WORDS for word in words], bool)
    numbers = np.array([any(map(str.isdigit, word)) for word in words], bool)
    return {"all": np.ones_like(content), "content": content, "letters": content & ~numbers}


def _choose_settings(
    fitting: Sample, validation: Sample, lists: dict[str, Flags], progress: Progress
) -> Results:
    """First C and the tree's prior, on all words. Then each method's word list and balance."""
    chosen = {name: methods.select(fitting.only(words), WORDS) for name, words in lists.items()}
    trials = len(_COSTS) + len(LEAF_PRIORS) + len(lists) * (len(_BALANCES) + len(learners()) - 1)

    def figure(learner: Learner, words: int = WORDS, among: str = "all") -> float:
        progress("Dumais: settings", 0.25 / trials)
        scorer = methods.on_words(learner, [columns[:words] for columns in chosen[among]], fitting)
        return breakeven(scorer(validation.counts), validation.labels)

    by_cost = {cost: figure(partial(svm, costs=Costs(cost, 0))) for cost in _COSTS}
    by_prior = {name: figure(*learners(prior=name)["decision_tree"]) for name in LEAF_PRIORS}
    cost, error = smallest_near_best(by_cost, int(validation.labels.sum()))
    prior = max(by_prior, key=by_prior.__getitem__)

    by_both = {
        (among, balance): figure(partial(svm, costs=Costs(cost, balance)), WORDS, among)
        for among, balance in product(lists, _BALANCES)
    }
    svm_list, balance = max(by_both, key=by_both.__getitem__)
    by_list = {
        name: {
            among: by_both[among, balance] if name == "svm" else figure(*setting, among)
            for among in lists
        }
        for name, setting in learners(prior=prior).items()
    }
    return {
        "cost": cost,
        "by_cost": {str(tried): it for tried, it in by_cost.items()},
        "standard_error": error,
        "balance": balance,
        "by_balance": {str(tried): by_both[svm_list, tried] for tried in _BALANCES},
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


def _variations(ten: _TopTen, modapte: Sides, progress: Progress) -> Results:
    fitting = ten._replace(train=validation_split(ten.train)[0])
    positives = fitting.train.labels.sum(0)
    step = 0.25 / (len(TOP_TEN_BY_PERCENT) + len(_EXAMPLES))

    def thinned(kept: Longs) -> Results:
        progress("Dumais: fewer examples", step)
        return _with_fewer(fitting, np.minimum(kept, positives))

    shares = {it: np.ceil(positives * it / 100).astype(int) for it in (100, *TOP_TEN_BY_PERCENT)}
    results = {"by_percent": {str(percent): thinned(kept) for percent, kept in shares.items()}}
    results["by_examples"] = {str(it): thinned(np.full_like(positives, it)) for it in _EXAMPLES}
    progress("Dumais: phrases and counts", 0.1)
    return {**results, "phrases": _with_phrases(ten, modapte), "counts": _with_counts(ten)}


def fewer_positives(positive: Flags, kept: int, chance: np.random.Generator) -> Longs:
    """All the negative examples, and a random few of the positive."""
    drawn = chance.choice(np.flatnonzero(positive), kept, replace=False)
    return np.sort(np.r_[drawn, np.flatnonzero(~positive)])


def levels(counts: csr_array) -> csr_array:
    """0, 1, or 2 for two or more."""
    return counts.minimum(2)


def _with_fewer(ten: _TopTen, kept: Longs) -> Results:
    """Words are selected afresh from each sample."""
    whole = np.array_equal(kept, ten.train.labels.sum(0))
    learner, chance = partial(svm, costs=ten.costs), np.random.default_rng(0)
    figures = []
    for _ in range(1 if whole else SAMPLES):
        columns = []
        for topic, positive in enumerate(ten.train.labels.T):
            sample = ten.train.topics([topic]).rows(fewer_positives(positive, kept[topic], chance))
            columns.append(on_best_words(learner, WORDS, sample)(ten.test.counts))
        scores, labels = np.hstack(columns), ten.test.labels
        by_topic = [breakeven(scores[:, [at]], labels[:, [at]]) for at in range(len(kept))]
        figures.append((breakeven(scores, labels), np.mean(by_topic)))
    micro, macro = np.array(figures).T
    return {
        "top10": float(micro.mean()),
        "lowest": float(micro.min()),
        "highest": float(micro.max()),
        "topic_mean": float(macro.mean()),
    }


def _with_phrases(ten: _TopTen, modapte: Sides) -> Results:
    """Frequent pairs of words compete with single words for each topic's places."""
    train, test = ([example.message for example in side] for side in modapte)
    pairs = Vocabulary(train, samples.word_pairs, FREQUENT_PAIR)
    wider = Sample(hstack([ten.train.counts, pairs.counts(train)], "csr"), ten.train.labels)
    unseen = hstack([ten.test.counts, pairs.counts(test)], "csr")
    results: Results = {"pairs": len(pairs)}
    for name in "naive_bayes", "svm":
        scorer = on_best_words(*learners(ten.costs)[name], wider)
        results[name] = breakeven(scorer(unseen), ten.test.labels)
    return results


def _with_counts(ten: _TopTen) -> Results:
    train, test, columns = levels(ten.train.counts), levels(ten.test.counts), []
    for positive in ten.train.labels.T:
        chosen = best_words(train, positive, WORDS)
        columns.append(smo(train[:, chosen], positive, ten.costs).scores(test[:, chosen]))
    return {"svm": breakeven(np.column_stack(columns), ten.test.labels)}
