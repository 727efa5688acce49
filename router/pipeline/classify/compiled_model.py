"""A model and a configuration, resolved once into the arrays that the kernels read."""

import math
from typing import NamedTuple, TypeVar

import numpy as np

from router.config.settings import Settings
from router.config.thresholds import Fallback, Skim
from router.kernels.arrays import Floats, Ints
from router.model.contents import Levels, Manifest, Sigmoid, StoredModel, by_topic, padded
from router.model.fit import naming_mistakes, refuse
from router.pipeline.classify import choice, lexicon
from router.pipeline.classify.machines import Machines
from router.pipeline.classify.passages import compile_passages
from router.pipeline.classify.skim import CompiledModel

_ASIDES_SINCE = 3  # the probabilities of an older tokenizer's model hold for whole bodies
NO_LIMIT = 2**31 - 1
_NOT_ASKED = -2.0
_MOST_UNKNOWN = 0.4  # a few known words in another language are there by chance
# What `min_probability: auto` stands for. A wrong move hides mail, and a missed one costs nothing.
_MIN_PROBABILITY, _FOR_MAILBOX, _FOR_OLDER_MODEL = 0.4, 0.8, 0.3
Number = TypeVar("Number", int, float)


class _Topic(NamedTuple):
    skim: Skim
    fallback: Fallback
    min_probability: float


def compile_model(
    model: StoredModel, settings: Settings, known: lexicon.Lexicon | None = None
) -> CompiledModel:
    """`known` is the model's lexicon, where an earlier call has built it."""
    refuse(it for it in naming_mistakes(settings, model.topics) if it.key[0] == "topics")
    auto, topics = usual_min_probability(model.manifest, settings), []
    for name in model.topics:
        fallback = settings.fallback_of(name)
        topics.append(_Topic(settings.skim_of(name), fallback, _or(fallback.min_probability, auto)))
    return CompiledModel(
        model.characters,
        known or lexicon.build(model.vocabulary.keys, model.vocabulary.rows),
        model.weighting,
        model.weights,
        _machines(model, topics),
        _fallback(model, topics),
        compile_passages(model.manifest.passages, model.characters),
        model.manifest.tokenizer >= _ASIDES_SINCE,
        model.manifest.usual_unknown,
    )


def usual_min_probability(manifest: Manifest, settings: Settings) -> float:
    """What `auto` stands for."""
    if not manifest.knows_none:
        return _FOR_OLDER_MODEL
    return _FOR_MAILBOX if getattr(settings.output, "imap", None) else _MIN_PROBABILITY


def resolve(skim: Skim, auto: Levels) -> Levels:
    """The thresholds in force. An `auto` word limit yields to one that the user set."""
    most = NO_LIMIT if skim.max_words is None else skim.max_words
    least = _or(skim.min_words, min(auto.min_words, _or(most, NO_LIMIT)))
    return Levels(
        accept=_or(skim.accept, auto.accept),
        reject=_or(skim.reject, auto.reject),
        min_confidence=_or(skim.min_confidence, auto.min_confidence),
        reject_confidence=_or(
            skim.reject_confidence, _or(skim.min_confidence, auto.reject_confidence)
        ),
        min_words=least,
        max_words=_or(most, max(auto.max_words, least)),
        look_ahead=_or(skim.look_ahead, auto.look_ahead * (skim.min_words == most == "auto")),
    )


def _machines(model: StoredModel, topics: list[_Topic]) -> Machines:
    tuned = [model.manifest.machines[topic.skim.machine] for topic in topics]
    levels = [resolve(topic.skim, auto.levels) for topic, auto in zip(topics, tuned, strict=True)]
    walks = by_topic([topic.skim.machine == "random_walk" for topic in topics])
    final = model.manifest.evidence == "log-odds"
    # A padding column has no evidence, and is rejected from the start.
    return Machines(
        walks=walks,
        offset=walks * model.weights.prior,
        accept=by_topic([level.accept for level in levels], np.inf),
        reject=by_topic([level.reject for level in levels]),
        accept_confidence=by_topic([level.min_confidence or _NOT_ASKED for level in levels]),
        reject_confidence=by_topic([level.reject_confidence or _NOT_ASKED for level in levels]),
        min_words=_limits([level.min_words for level in levels], 0),
        max_words=_limits([level.max_words for level in levels], NO_LIMIT),
        min_probability=by_topic([_skim_floor(topic, model.manifest) for topic in topics]),
        sigmoid=_sigmoids(model.manifest, [auto.sigmoid for auto in tuned]),
        first_word=min(level.min_words for level in levels),
        last_word=max(level.max_words for level in levels),
        look_ahead=min(level.look_ahead for level in levels),
        most_unknown=_MOST_UNKNOWN if model.manifest.knows_none and not final else 1.0,
        final=final,
    )


def _fallback(model: StoredModel, topics: list[_Topic]) -> choice.Fallback:
    own = [topic.fallback for topic in topics]
    auto = model.manifest.svm_thresholds
    forced = np.array([fallback.scorer == "forced_choice" for fallback in own])
    return choice.Fallback(
        forced=forced,
        threshold=by_topic([_or(it.threshold, level) for it, level in zip(own, auto, strict=True)]),
        passing_probability=by_topic(
            [it.min_probability * (it.fallback.threshold == "auto") for it in topics]
        ),
        min_probability=by_topic([it.min_probability for it in topics]),
        sigmoid=_sigmoids(model.manifest, [model.manifest.svm_sigmoid] * len(own)),
        uses_svm=not forced.all(),
        exclusive=model.manifest.exclusive,
    )


def _sigmoids(manifest: Manifest, shared: list[Sigmoid]) -> Floats:
    sigmoids = np.array(shared, np.float32)
    sigmoids[:, 0] += [manifest.offsets.get(topic, 0.0) for topic in manifest.topics]
    return sigmoids


def _skim_floor(topic: _Topic, manifest: Manifest) -> float:
    """Only with an `auto` threshold must a topic also reach `min_probability`.

    A machine has seen only the opening, so it leaves a close call to the SVM.
    """
    if topic.skim.accept != "auto" or topic.fallback.scorer == "forced_choice":
        return 0.0
    return math.sqrt(topic.min_probability) if manifest.knows_none else topic.min_probability


def _or(written: Number | str, auto: Number) -> Number:
    return auto if isinstance(written, str) else written


def _limits(values: list[int], fill: int) -> Ints:
    return np.array(values + [fill] * (padded(len(values)) - len(values)), np.int32)
