"""The breakeven table, the training times, the curve for grain and the words for interest."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from router.kernels.arrays import Doubles, Flags
from router.studies import measures
from router.studies.dumais import settings, variations
from router.studies.dumais.word_lists import word_lists
from router.studies.features import Sample, Vocabulary, topics_of
from router.studies.methods.catalogue import learners
from router.studies.methods.find_similar import find_similar
from router.studies.methods.scoring import Learner, Scorer, on_words, select
from router.studies.published import INTEREST_WORDS, TOP_TEN
from router.studies.splits import Results, Sides, validation_split
from router.studies.stopwatch import timed
from router.training.train.dumais import WORDS, Costs, best_words, smo
from router.training.train.terms import presence
from router.training.train.trainer import Progress

_RECALLS = np.linspace(0, 1, 101)
_SHOWN_WORDS = 10


class _Method(NamedTuple):
    learner: Learner
    words: int  # how many it selects
    allowed: Flags  # from which


def study(modapte: Sides, progress: Progress) -> Results:
    progress("Dumais: words", 0)
    topics = topics_of([*modapte.train, *modapte.test])
    top = [topics.index(topic) for topic in TOP_TEN]
    messages = [example.message for example in modapte.train]
    vocabulary = Vocabulary(messages)
    train = vocabulary.sample(modapte.train, topics)
    test, extraction = timed(vocabulary.sample, modapte.test, topics)
    fitting, validation = validation_split(train)

    spellings = vocabulary.spell(np.arange(len(vocabulary)), messages)
    lists = word_lists(spellings)
    chosen = settings.choose(fitting, validation, lists, progress)
    costs = Costs(chosen["cost"], chosen["balance"])
    tuned = {
        name: _Method(*setting, lists[chosen["word_list"][name]])
        for name, setting in learners(costs, chosen["leaf_prior"]).items()
    }
    progress("Dumais: thresholds", 0)
    rehearsed, _ = _fit_all(fitting, tuned)
    progress("Dumais: five methods", 0.2)
    scorers, seconds = _fit_all(train, tuned)
    progress("Dumais: five methods", 0.2)

    results: Results = {}
    for name, scorer in scorers.items():
        cuts = measures.thresholds(rehearsed[name](validation.counts), validation.labels)
        scores, classifying = timed(scorer, test.counts)
        grain = topics.index("grain")
        results[name] = {
            **_table(scores, scores >= cuts, test.labels, top),
            "training_seconds_a_topic": seconds[name] / len(topics),
            "classifying_seconds_a_story": classifying / len(scores),
            "grain_precision": measures.precision_by_recall(
                scores[:, grain], test.labels[:, grain], _RECALLS
            ).tolist(),
        }
    for_svm = train.only(tuned["svm"].allowed)
    ten = variations.TopTen(for_svm.topics(top), test.topics(top), costs)
    return {
        **results,
        "data": {
            "train": len(train.labels),
            "test": len(test.labels),
            "fitting": len(fitting.labels),
            "validation": len(validation.labels),
            "topics": len(topics),
            "topics_in_test": int(test.labels.any(0).sum()),
            "words": len(vocabulary),
        },
        "settings": chosen,
        "selection_seconds_a_topic": seconds["selection"] / len(topics),
        "extraction_seconds_a_story": extraction / len(test.labels),
        "grain_recall": _RECALLS.tolist(),
        "interest": _weighed_words(for_svm, topics.index("interest"), costs, spellings),
        **variations.study(ten, modapte, progress),
    }


def _fit_all(
    train: Sample, tuned: dict[str, _Method]
) -> tuple[dict[str, Scorer], dict[str, float]]:
    """The five scorers, and the time that each took apart from selecting its words."""
    scorers, seconds = {}, {}
    scorers["find_similar"], seconds["find_similar"] = timed(find_similar, train)
    for name, (learner, words, allowed) in tuned.items():
        chosen, seconds["selection"] = timed(select, train.only(allowed), words)
        scorers[name], seconds[name] = timed(on_words, learner, chosen, train)
    return scorers, seconds


def _table(scores: Doubles, assigned: Flags, labels: Flags, top: list[int]) -> Results:
    """True breakeven, and under `at_thresholds` the paper's measure."""

    def column(figure: Callable[[list[int]], float]) -> Results:
        return {
            "top10": figure(top),
            "all": figure(list(range(labels.shape[1]))),
            "topics": {name: figure([at]) for name, at in zip(TOP_TEN, top, strict=True)},
        }

    return {
        **column(lambda at: measures.breakeven(scores[:, at], labels[:, at])),
        "at_thresholds": column(
            lambda at: measures.mean_of_precision_and_recall(assigned[:, at], labels[:, at])
        ),
    }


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
