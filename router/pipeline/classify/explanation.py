"""Why a message got its decision, read from the trace that the deciding kernel leaves."""

import msgspec
import numpy as np

from router.decision import DECIMALS, Decision
from router.kernels.arrays import Floats
from router.kernels.utf8 import Span
from router.message import Message
from router.pipeline.classify import batch, choice, words
from router.pipeline.classify.classifier import Classifier
from router.pipeline.classify.skim import CompiledModel, Scratch
from router.pipeline.classify.texts import pack

FIELD_NAMES = ("sender", "sender", "title", "body", "recipients", "body")
_STRONGEST = 10
_MOST_TRACED = 5000


class Word(msgspec.Struct):
    word: str
    field: str
    evidence: float  # what it added to the topic's totals; 0 once skimming had stopped
    skimmed: bool
    start: int  # in characters of `Explanation.text`
    stop: int


class Standing(msgspec.Struct, rename={"for_": "for"}):
    """A topic's machine when skimming stopped, and its thresholds."""

    topic: str
    machine: str
    for_: float
    against: float
    prior: float  # the random walk's position is for - against + prior
    confidence: float
    accept: float
    reject: float
    min_confidence: float
    svm_score: float | None
    svm_threshold: float | None


class Contribution(msgspec.Struct):
    word: str
    score: float


class Explanation(msgspec.Struct):
    decision: Decision
    text: str  # the fields, one after another, as the tokenizer got them
    words: list[Word]
    words_skimmed: int
    leader: Standing  # the first topic assigned, or else the one that came nearest
    runner_up: Standing | None
    svm_words: list[Contribution]  # the strongest, for or against the leader
    walk: list[tuple[float, float]]  # the leader's totals at the start and after each word
    asides: list[Span]  # of the text: quotes, signatures and notices, which count for less
    ignored: list[Span]  # passages that training found to recur whatever the topic


def explain(classifier: Classifier, message: Message) -> Explanation:
    model, compiled, texts = classifier.model, classifier.compiled, pack([message])
    written = texts.data.copy()
    texts = batch.as_read(compiled, texts)
    features = words.features(texts, model.characters, model.weighting)
    indices = np.flatnonzero(features.kinds == words.WORD)
    scratch = batch.make_scratch(compiled, min(len(indices), _MOST_TRACED))
    found = batch.run(compiled, texts, scratch)
    (decision,) = classifier.decisions([message.id], found)

    scored = found.deciders[0] == choice.SVM
    totals, topics = scratch.totals, len(model.topics)
    scores = scratch.scores if scored else totals.for_ - totals.against + compiled.machines.offset
    ranked = [*found.topics[:1].tolist(), *np.argsort(-scores[:topics], kind="stable").tolist()]
    leader, *others = dict.fromkeys(ranked)
    standings = [_standing(classifier, scratch, it, scored) for it in (leader, *others[:1])]

    skimmed, start = int(found.words_skimmed[0]), float(compiled.weights.start[leader])
    walk = np.vstack([[max(start, 0), max(-start, 0)], scratch.trace[:skimmed, :, leader]])
    evidence = np.diff(walk[:, 0] - walk[:, 1]).round(DECIMALS).tolist()
    evidence += [0.0] * (len(indices) - len(evidence))
    offsets = np.concatenate([[0], np.cumsum(written & 0xC0 != 0x80)])  # in characters
    blanks = np.flatnonzero(np.diff(written != texts.data, prepend=False)).reshape(-1, 2)
    columns = (
        words.spellings(texts, features, indices, model.characters),
        [FIELD_NAMES[field] for field in features.fields[indices]],
        evidence,
        (np.arange(len(indices)) < skimmed).tolist(),
        offsets[features.starts[indices]].tolist(),
        offsets[features.stops[indices]].tolist(),
    )
    return Explanation(
        decision,
        written.tobytes().decode(),
        list(map(Word, *columns)),
        skimmed,
        standings[0],
        standings[1] if others else None,
        _svm_words(compiled, scratch, leader, model.vocabulary.words()) if scored else [],
        [(for_, against) for for_, against in walk.round(DECIMALS).tolist()],
        [(start, stop) for start, stop in offsets[texts.asides].tolist()],
        [(start, stop) for start, stop in offsets[blanks].tolist()],
    )


def _standing(classifier: Classifier, scratch: Scratch, topic: int, scored: bool) -> Standing:
    machines, fallback = classifier.compiled.machines, classifier.compiled.fallback
    for_, against = float(scratch.totals.for_[topic]), float(scratch.totals.against[topic])
    confidence = (for_ - against) / (for_ + against) if for_ + against else 0.0
    return Standing(
        topic=classifier.model.topics[topic],
        machine="random_walk" if machines.walks[topic] else "accumulator",
        for_=round(for_, DECIMALS),
        against=round(against, DECIMALS),
        prior=_rounded(machines.offset, topic),
        confidence=round(confidence, DECIMALS),
        accept=_rounded(machines.accept, topic),
        reject=_rounded(machines.reject, topic),
        min_confidence=max(_rounded(machines.accept_confidence, topic), 0.0),
        svm_score=_rounded(scratch.scores, topic) if scored else None,
        svm_threshold=_rounded(fallback.threshold, topic) if scored else None,
    )


def _svm_words(
    compiled: CompiledModel, scratch: Scratch, topic: int, spellings: list[str]
) -> list[Contribution]:
    counted = np.flatnonzero(scratch.bag.values)
    rows = scratch.bag.rows[counted]
    scores = scratch.bag.values[counted] * compiled.weights.svm_column(topic)[rows]
    strongest = [at for at in np.argsort(-np.abs(scores), kind="stable")[:_STRONGEST] if scores[at]]
    return [Contribution(spellings[rows[at]], _rounded(scores, at)) for at in strongest]


def _rounded(values: Floats, at: int) -> float:
    return round(float(values[at]), DECIMALS)
