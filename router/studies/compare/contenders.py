"""Every method in one shape: labelled messages in, a function that gives topics out."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from router.config.settings import Settings
from router.errors import RouterError
from router.kernels.arrays import Doubles, Flags
from router.message import Message
from router.model.contents import MACHINES, Machine
from router.pipeline.classify.classifier import Classifier
from router.studies import measures
from router.studies.features import Sample, Vocabulary, topics_of
from router.studies.lee import machines
from router.studies.methods.catalogue import BASELINES, DUMAIS
from router.studies.methods.scoring import Method
from router.studies.published import USUAL_THRESHOLD
from router.training.datasets.example import Example
from router.training.train import folds, trainer

Assign = Callable[[Sequence[Message]], list[list[str]]]
Contender = Callable[[Sequence[Example]], Assign]  # raises RouterError if it cannot learn

_ACCIDENTS = 0.01  # a smaller share of messages with several topics, or with none, sets no rule
_FEWEST_VALIDATING = 20  # each further fold is one more training


def contenders() -> dict[str, Contender]:
    methods = {**DUMAIS, **BASELINES}
    return {
        "router": lambda examples: _assign(Classifier(trainer.train(examples).model, Settings())),
        **{name: partial(_scoring, method) for name, method in methods.items()},
        **{machine: partial(_lee, machine) for machine in MACHINES},
    }


def _assign(classifier: Classifier) -> Assign:
    return lambda messages: [
        [it.topic for it in decision.topics] for decision in classifier.classify(messages)[0]
    ]


def _lee(machine: Machine, examples: Sequence[Example]) -> Assign:
    model = machines.train(examples, topics_of(examples), exclusive=_at_most_one(examples))
    started = machines.starting_from("prior", model)
    return _assign(Classifier(started, machines.settings(machine, USUAL_THRESHOLD)))


def _scoring(method: Method, examples: Sequence[Example]) -> Assign:
    """Topics are given as the training messages have them: one or several, always or not."""
    topics, vocabulary = topics_of(examples), Vocabulary([it.message for it in examples])
    if not len(vocabulary):
        raise RouterError("no word stands in two training messages")
    train = vocabulary.sample(examples, topics)
    at_most_one = _at_most_one(examples)
    at_least_one = bool(np.mean([not it.topics for it in examples]) < _ACCIDENTS)
    scorer = method(train)
    cuts = np.inf if at_most_one and at_least_one else _thresholds(method, train, examples)

    def assign(messages: Sequence[Message]) -> list[list[str]]:
        scores = scorer(vocabulary.counts(messages))
        given = choose(scores, cuts, at_least_one=at_least_one, at_most_one=at_most_one)
        return [[topics[topic] for topic in np.flatnonzero(row)] for row in given]

    return assign


def choose(
    scores: Doubles, cuts: Doubles | float, *, at_least_one: bool, at_most_one: bool
) -> Flags:
    given = np.asarray(scores >= cuts)
    rivals = np.where(given | ~given.any(1, keepdims=True), scores, -np.inf)
    best = np.arange(scores.shape[1]) == rivals.argmax(1)[:, None]
    if at_least_one:
        given |= best
    return np.asarray(given & best if at_most_one else given)


def last_folds(examples: Sequence[Example], wanted: int) -> list[folds.Fold]:
    """The trainer's folds, from the last back, until `wanted` messages are held out."""
    taken: list[folds.Fold] = []
    for fold in reversed(folds.split(examples).folds):
        if sum(len(it.held_out) for it in taken) < wanted:
            taken.append(fold)
    return taken


def _thresholds(method: Method, train: Sample, examples: Sequence[Example]) -> Doubles:
    everything = np.arange(len(examples))
    parts = last_folds(examples, _FEWEST_VALIDATING) or [folds.Fold(everything, everything)]
    scores = [method(train.rows(it.train))(train.counts[it.held_out]) for it in parts]
    labels = [train.labels[it.held_out] for it in parts]
    return measures.thresholds(np.vstack(scores), np.vstack(labels))


def _at_most_one(examples: Sequence[Example]) -> bool:
    return bool(np.mean([len(it.topics) > 1 for it in examples]) < _ACCIDENTS)
