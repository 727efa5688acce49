"""The top ten topics with fewer examples, with phrases, and with counts for presence."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from router.kernels.arrays import Flags, Longs
from router.studies.features import Sample, Vocabulary, word_pairs
from router.studies.measures import breakeven
from router.studies.methods.catalogue import learners, svm
from router.studies.methods.scoring import on_best_words
from router.studies.published import TOP_TEN_BY_PERCENT
from router.studies.splits import Results, Sides, validation_split
from router.training.train.dumais import WORDS, Costs, best_words, smo
from router.training.train.trainer import Progress

SAMPLES = 5
EXAMPLES = (2, 5, 10, 20, 50)
FREQUENT_PAIR = 5  # stories


class TopTen(NamedTuple):
    train: Sample
    test: Sample
    costs: Costs


def study(ten: TopTen, modapte: Sides, progress: Progress) -> Results:
    fitting = ten._replace(train=validation_split(ten.train)[0])
    positives = fitting.train.labels.sum(0)
    step = 0.25 / (len(TOP_TEN_BY_PERCENT) + len(EXAMPLES))

    def thinned(kept: Longs) -> Results:
        progress("Dumais: fewer examples", step)
        return _with_fewer(fitting, np.minimum(kept, positives))

    results = {
        "by_percent": {
            str(percent): thinned(np.ceil(positives * percent / 100).astype(np.int64))
            for percent in (100, *TOP_TEN_BY_PERCENT)
        },
        "by_examples": {str(kept): thinned(np.full_like(positives, kept)) for kept in EXAMPLES},
    }
    progress("Dumais: phrases and counts", 0.1)
    return {**results, "phrases": _with_phrases(ten, modapte), "counts": _with_counts(ten)}


def fewer_positives(positive: Flags, kept: int, chance: np.random.Generator) -> Longs:
    """All the negative examples, and a random few of the positive."""
    drawn = chance.choice(np.flatnonzero(positive), kept, replace=False)
    return np.sort(np.r_[drawn, np.flatnonzero(~positive)])


def levels(counts: csr_array) -> csr_array:
    """0, 1, or 2 for two or more."""
    return csr_array((np.minimum(counts.data, 2), counts.indices, counts.indptr), counts.shape)


def _with_fewer(ten: TopTen, kept: Longs) -> Results:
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


def _with_phrases(ten: TopTen, modapte: Sides) -> Results:
    """Frequent pairs of words compete with single words for each topic's places."""
    train, test = ([example.message for example in side] for side in modapte)
    pairs = Vocabulary(train, word_pairs, FREQUENT_PAIR)
    wider = Sample(hstack([ten.train.counts, pairs.counts(train)], "csr"), ten.train.labels)
    unseen = hstack([ten.test.counts, pairs.counts(test)], "csr")
    return {
        "pairs": len(pairs),
        **{
            name: breakeven(on_best_words(*setting, wider)(unseen), ten.test.labels)
            for name, setting in learners(ten.costs).items()
            if name in ("naive_bayes", "svm")
        },
    }


def _with_counts(ten: TopTen) -> Results:
    train, test, columns = levels(ten.train.counts), levels(ten.test.counts), []
    for positive in ten.train.labels.T:
        chosen = best_words(train, positive, WORDS)
        columns.append(smo(train[:, chosen], positive, ten.costs).scores(test[:, chosen]))
    return {"svm": breakeven(np.column_stack(columns), ten.test.labels)}
