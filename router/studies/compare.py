"""Trains every contender on growing shares of the data, and measures it on held-out messages."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product
from typing import Literal

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from router.config.settings import Settings
from router.errors import RouterError
from router.kernels.arrays import Doubles, Flags, Longs
from router.message import Message
from router.model.contents import MACHINES, Machine
from router.pipeline.classify.classifier import Classifier
from router.studies import lee, measures
from router.studies.measures import timed
from router.studies.methods import BASELINES, DUMAIS, Method
from router.studies.published import USUAL_THRESHOLD
from router.studies.samples import Sample, Sides, Vocabulary, topics_of
from router.training.datasets.example import Example
from router.training.train import folds, trainer
from router.training.train.corpus import flags_of, labels_of
from router.training.train.trainer import Progress

Assign = Callable[[Sequence[Message]], list[list[str]]]
Contender = Callable[[Sequence[Example]], Assign]  # raises RouterError if it cannot learn
Answer = Literal["yes", "little", "unclear"]

VERSION = 1  # of the JSON
_SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
_FEWEST_HELD_OUT = 300  # little data takes more folds, for a steadier figure
_MOST_HELD_OUT = 3000
_MOST_EXAMPLES = 4000  # SMO's time grows faster than the data
_MOST_PAIRS = 250_000  # examples times topics, since most methods train once a topic
_LEAST_LIMIT = 1000
_ACCIDENTS = 0.01  # a smaller share of messages with several topics, or with none, is ignored
_FEWEST_VALIDATING = 20  # each further fold is one more training
_WORTHWHILE = 0.01  # a gain in micro-F1
_RESAMPLES = 500
_FEWEST_MESSAGES = 30  # with fewer, resampling gives too narrow an interval


class Outlook(msgspec.Struct, frozen=True):
    """Would more examples help? The last doubling is the best guide to the next."""

    answer: Answer
    gain: float  # in micro-F1, from half the examples to all
    low: float  # the gain's 90% interval
    high: float


class Point(msgspec.Struct, frozen=True):
    examples: int
    precision: float
    recall: float
    micro_f1: float
    macro_f1: float
    training_seconds: float
    messages_a_second: float


class Comparison(msgspec.Struct, frozen=True):
    held_out: int
    folds: int
    examples: int  # how many the methods are compared at
    available: int  # how many there are to train on
    curves: dict[str, list[Point]]  # by method, smallest first; a size it cannot learn from is out
    more_examples: Outlook | None
    version: int = VERSION


def compare(
    examples: Sequence[Example],
    contenders: Mapping[str, Contender],
    limit: int | None = None,
    progress: Progress = lambda stage, share: None,
) -> Comparison:
    """The first contender also learns from all the data, however much, and gives the outlook."""
    topics, trials = topics_of(examples), _trials(examples)
    truth = labels_of([example for trial in trials for example in trial.test], topics)
    available = len(trials[0].train)
    usual = int(np.clip(_MOST_PAIRS // len(topics), _LEAST_LIMIT, _MOST_EXAMPLES))
    compared = min(available, limit or usual)
    sizes = {round(compared * share) for share in _SHARES} - {0}
    (leader, *others), half = contenders, round(available / 2)
    runs = [(leader, size) for size in sorted((sizes | {half, available}) - {0})]
    runs += product(others, sorted(sizes))
    curves: dict[str, list[Point]] = {name: [] for name in contenders}
    answers: dict[int, Flags] = {}
    with threadpool_limits(1):  # idle threads would count in the times
        for name, size in runs:
            progress(f"{name}, {size:,} examples", 0)
            try:
                given, *costs = _run(contenders[name], trials, size / available, topics)
            except RouterError:
                if (name, size) == (leader, available):
                    raise
            else:
                curves[name].append(Point(size, *measures.quality(given, truth), *costs))
                if name == leader:
                    answers[size] = given
            progress(f"{name}, {size:,} examples", size / sum(each for _, each in runs))
    more = outlook(answers[half], answers[available], truth) if half in answers else None
    return Comparison(len(truth), len(trials), compared, available, curves, more)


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
    model = lee.train_machines(examples, topics_of(examples), exclusive=_at_most_one(examples))
    started = lee.starting_from("prior", model)
    return _assign(Classifier(started, lee.settings(machine, USUAL_THRESHOLD)))


def _scoring(method: Method, examples: Sequence[Example]) -> Assign:
    """A message may get several topics, or none, only if training messages do."""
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


def _last_folds(examples: Sequence[Example], wanted: int) -> list[folds.Fold]:
    """The trainer's folds, from the last back, until `wanted` messages are held out."""
    taken: list[folds.Fold] = []
    for fold in reversed(folds.split(examples).folds):
        if sum(len(it.held_out) for it in taken) < wanted:
            taken.append(fold)
    return taken


def _thresholds(method: Method, train: Sample, examples: Sequence[Example]) -> Doubles:
    everything = np.arange(len(examples))
    parts = _last_folds(examples, _FEWEST_VALIDATING) or [folds.Fold(everything, everything)]
    scores = [method(train.rows(it.train))(train.counts[it.held_out]) for it in parts]
    labels = [train.labels[it.held_out] for it in parts]
    return measures.thresholds(np.vstack(scores), np.vstack(labels))


def _at_most_one(examples: Sequence[Example]) -> bool:
    return bool(np.mean([len(it.topics) > 1 for it in examples]) < _ACCIDENTS)


def outlook(with_half: Flags, with_all: Flags, truth: Flags) -> Outlook:
    """The interval comes from resampling the held-out messages."""
    size = len(truth)
    draws = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), _RESAMPLES)
    times = np.vstack([np.ones(size), draws])

    def micro_f1(given: Flags) -> Doubles:
        hits, both = (given & truth).sum(1), given.sum(1) + truth.sum(1)
        return np.asarray(2 * (times @ hits) / np.maximum(times @ both, 1))

    gains = micro_f1(with_all) - micro_f1(with_half)
    gain, (low, high) = float(gains[0]), np.quantile(gains[1:], [0.05, 0.95]).tolist()
    answer: Answer = "unclear"
    if size >= _FEWEST_MESSAGES:
        if low > 0 and gain >= _WORTHWHILE:
            answer = "yes"
        elif gain < _WORTHWHILE and high < 2 * _WORTHWHILE:
            answer = "little"
    return Outlook(answer, gain, low, high)


def fair_order(examples: Sequence[Example]) -> Longs:
    """A random order in which every topic comes early, and then in proportion to its size."""
    shuffled = np.random.default_rng(0).permutation(len(examples))
    names = [min(examples[at].topics, default="") for at in shuffled]
    _, topics = np.unique(names, return_inverse=True)
    positions = np.empty(len(examples))
    for topic in range(topics.max() + 1):
        members = topics == topic
        positions[members] = np.arange(members.sum()) / members.sum()
    return shuffled[np.argsort(positions, kind="stable")]


def _trials(examples: Sequence[Example]) -> list[Sides]:
    """Each trains in `fair_order`, so that its first N are a fair sample."""
    if not topics_of(examples):
        raise RouterError("no message has a topic")
    trials = []
    for fold in _last_folds(examples, _FEWEST_HELD_OUT):
        train = [examples[at] for at in fold.train]
        held = np.random.default_rng(0).permutation(fold.held_out)[:_MOST_HELD_OUT]
        test = [examples[at] for at in held]
        if topics_of(train) and len({frozenset(example.topics) for example in train}) > 1:
            trials.append(Sides([train[at] for at in fair_order(train)], test))
    if not trials:
        raise RouterError(
            "nothing is left to tell apart once some messages are held out: give several "
            "different messages for each of two topics, or for one topic and for --none"
        )
    return trials


def _run(
    contender: Contender, trials: Sequence[Sides], share: float, topics: Sequence[str]
) -> tuple[Flags, float, float]:
    """What was assigned, the mean seconds of training, and messages a second."""
    assigned, training, classifying = [], 0.0, 0.0
    for train, test in trials:
        taught = train[: round(share * len(train))]
        if not topics_of(taught):
            raise RouterError("no training message has a topic")
        assign, seconds = timed(contender, taught)
        training += seconds
        given, seconds = timed(assign, [example.message for example in test])
        assigned += given
        classifying += seconds
    speed = len(assigned) / max(classifying, 1e-6)  # some systems' clocks are coarse
    return flags_of(assigned, topics), training / len(trials), speed
