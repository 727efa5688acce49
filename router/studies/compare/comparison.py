"""Trains every contender on growing shares of the data, and measures it on held-out messages."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from router.errors import RouterError
from router.kernels.arrays import Flags, Longs
from router.studies import measures
from router.studies.compare.contenders import Contender, last_folds
from router.studies.compare.outlook import Outlook, outlook
from router.studies.features import topics_of
from router.studies.stopwatch import timed
from router.training.datasets.example import Example
from router.training.train.labels import flags_of, labels_of
from router.training.train.trainer import Progress

VERSION = 1
_SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
_FEWEST_HELD_OUT = 300  # little data takes more folds, for a steadier figure
_MOST_HELD_OUT = 3000
_MOST_EXAMPLES = 4000  # SMO's time grows faster than the data
_MOST_PAIRS = 250_000  # examples times topics, since most methods train once a topic
_LEAST_LIMIT = 1000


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


class _Trial(NamedTuple):
    train: list[Example]  # in an order whose every beginning is a fair sample
    test: list[Example]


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
    leader, half = next(iter(contenders)), round(available / 2)
    runs = [
        (name, size)
        for name in contenders
        for size in sorted((sizes | {half, available}) - {0} if name == leader else sizes)
    ]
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


def _trials(examples: Sequence[Example]) -> list[_Trial]:
    if not topics_of(examples):
        raise RouterError("no message has a topic")
    trials = []
    for fold in last_folds(examples, _FEWEST_HELD_OUT):
        train = [examples[at] for at in fold.train]
        held = np.random.default_rng(0).permutation(fold.held_out)[:_MOST_HELD_OUT]
        if topics_of(train) and len({frozenset(example.topics) for example in train}) > 1:
            trials.append(
                _Trial([train[at] for at in fair_order(train)], [examples[at] for at in held])
            )
    if not trials:
        raise RouterError(
            "nothing is left to tell apart once some messages are held out: give several "
            "different messages for each of two topics, or for one topic and for --none"
        )
    return trials


def _run(
    contender: Contender, trials: Sequence[_Trial], share: float, topics: Sequence[str]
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
