"""Lee's table and his four other results, on R90."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Literal, NamedTuple

import numpy as np
from msgspec import structs
from scipy.sparse import csr_array

from router.config.settings import Settings
from router.config.thresholds import Fallback, Skim
from router.kernels.arrays import Doubles, Flags, Floats, Ints, Longs
from router.message import Message
from router.model.contents import MACHINES, Machine, StoredModel, padded
from router.pipeline.classify import batch, characters
from router.pipeline.classify.compiled_model import compile_model
from router.pipeline.classify.texts import Texts, pack
from router.pipeline.classify.words import EVEN_GAINS, STANDARD, word_counts, words
from router.studies import measures, samples
from router.studies.methods import BASELINES, DUMAIS
from router.studies.published import MEAN_WORDS, THRESHOLDS, USUAL_THRESHOLD, Results
from router.studies.samples import Sides, Vocabulary, topics_of
from router.training.datasets.example import Example
from router.training.train import corpus, evidence, fitting
from router.training.train.corpus import labels_of
from router.training.train.trainer import Progress, untuned

Start = Literal["prior", "zero"]
STARTS: tuple[Start, ...] = ("prior", "zero")
DEFINED_START: dict[Machine, Start] = {"random_walk": "prior", "accumulator": "zero"}
_UNREACHABLE = 1e30
PLACES = 20  # a text is cut into this many equal parts
_EFFORTS = np.r_[0:10:0.25, 10:101:1]  # percent of the list
_SHOWN_TOPIC = "grain"
_NOT_LETTERS = re.compile("[^a-z]+")


class Pairs(NamedTuple):
    """Each array is messages x topics."""

    yes: Flags
    words: Ints
    confidence: Doubles  # from 0 to 1, in the verdict whichever it is


def train_machines(
    examples: Sequence[Example], topics: Sequence[str], *, exclusive: bool = False
) -> StoredModel:
    """A model of log-odds evidence alone, with no SVM and no tuning."""
    weighting, unicode = STANDARD._replace(gains=EVEN_GAINS), characters.current()
    messages, labels = [example.message for example in examples], labels_of(examples, topics)
    read = corpus.build(messages, unicode, weighting, log_odds=True)
    rows = read.counts.shape[1]
    weights = fitting.empty_tables(rows, padded(len(topics)), None)
    weights.evidence[:, : len(topics)] = evidence.log_odds(read.occurrences, labels)
    weights.prior[: len(topics)] = evidence.prior_odds(labels)
    manifest = untuned(tuple(topics), csr_array(labels), "log-odds", "tf-idf")
    manifest = structs.replace(manifest, exclusive=exclusive)
    weighting = weighting._replace(terms=np.ones(rows, np.float32))
    return StoredModel(manifest, unicode, read.vocabulary, weighting, weights)


def settings(machine: Machine, threshold: float) -> Settings:
    skim = Skim(
        machine=machine,
        accept=threshold,
        reject=threshold,
        min_confidence=0,
        min_words=1,
        max_words=None,
    )
    return Settings(skim=skim, fallback=Fallback(scorer="forced_choice"))


def starting_from(start: Start, model: StoredModel) -> StoredModel:
    """Both machines start from the log prior odds, or both from nothing."""
    prior, nothing = model.weights.prior, np.zeros_like(model.weights.prior)
    weights = model.weights._replace(start=prior if start == "prior" else nothing, prior=nothing)
    return replace(model, weights=weights)


def decide(model: StoredModel, machine: Machine, threshold: float, texts: Sequence[Texts]) -> Pairs:
    """Each of `texts` holds one message, since the kernel keeps only its last one's totals."""
    plan, topics = compile_model(model, settings(machine, threshold)), len(model.topics)
    scratch = batch.make_scratch(plan)
    totals = np.empty((len(texts), len(scratch.totals), len(scratch.scores)))
    lengths = np.empty((len(texts), 1))
    for row, text in enumerate(texts):
        lengths[row] = batch.run(plan, text, scratch).words_skimmed
        totals[row] = scratch.totals
    for_, against, verdict, stopped_at = totals[:, :, :topics].transpose(1, 0, 2)
    lead, mass = for_ - against, for_ + against
    words = np.where(verdict == 0, lengths, stopped_at).astype(np.int32)
    yes = np.where(verdict == 0, lead + plan.machines.offset[:topics], verdict) > 0
    if machine == "random_walk":
        return Pairs(yes, words, 1 / np.maximum(words, 1))
    return Pairs(yes, words, np.divide(abs(lead), mass, out=np.zeros_like(mass), where=mass > 0))


def traces(model: StoredModel, texts: Sequence[Texts]) -> Iterator[Floats]:
    """The accumulator's totals after every word of each text: words x (for, against) x topics."""
    plan = compile_model(model, settings("accumulator", _UNREACHABLE))
    scratch = batch.make_scratch(plan, max(len(text.data) for text in texts))
    for text in texts:
        words = batch.run(plan, text, scratch).words_skimmed[0]
        yield scratch.trace[:words, :, : len(model.topics)].copy()


def study(r90: Sides, progress: Progress) -> Results:
    train, test = ([letters_only(example) for example in side] for side in r90)
    topics = topics_of(train)
    progress("Lee: evidence", 0)
    model, labels = train_machines(train, topics), labels_of(test, topics)
    texts = [pack([example.message]) for example in test]
    lengths = word_counts([example.message for example in test], model.characters)

    by_start = _validation_errors(train)
    chosen: Results = {machine: min(it, key=it.__getitem__) for machine, it in by_start.items()}
    starts: Results = {start: {machine: {} for machine in MACHINES} for start in STARTS}
    usual = {}
    runs = list(product(STARTS, MACHINES, THRESHOLDS))
    for start, machine, threshold in runs:
        progress("Lee: thresholds", 0.5 / len(runs))
        pairs = decide(starting_from(start, model), machine, threshold, texts)
        starts[start][machine][str(threshold)] = _summary(pairs, labels)
        if (start, threshold) == (chosen[machine], USUAL_THRESHOLD):
            usual[machine] = pairs
    return {
        **{machine: starts[chosen[machine]][machine] for machine in MACHINES},
        "starts": starts,
        "chosen_start": chosen,
        "validation_error_by_start": by_start,
        "data": {"train": len(train), "test": len(test), "topics": len(topics)},
        "mean_words": float(lengths.mean()),
        "evidence": evidence_by_place(model, texts, labels),
        "confidence": {name: confidence_by_outcome(it, labels) for name, it in usual.items()},
        "effort": {name: effort_and_reward(it, labels) for name, it in usual.items()},
        "story": _story(model, test, lengths, chosen),
        "baselines": _baselines(Sides(train, test), topics, progress),
    }


def letters_only(example: Example) -> Example:
    """Title and body as one text of lower-case a-z words."""
    message = example.message
    text = _NOT_LETTERS.sub(" ", f"{message.title} {message.body}".lower())
    return Example(Message(message.id, "", text), example.topics)


def evidence_by_place(model: StoredModel, texts: Sequence[Texts], labels: Flags) -> Results:
    """Mean absolute evidence in each part of a text: for every topic, and for its own topics."""
    everywhere, own, positions = [], [], []
    for totals, right in zip(traces(model, texts), labels, strict=True):
        sizes = np.diff(totals.sum(1, dtype=np.float64), axis=0, prepend=0)
        everywhere.append(sizes.mean(1))
        own.append(sizes[:, right].mean(1))
        positions.append((2 * np.arange(len(sizes)) + 1) * PLACES // max(2 * len(sizes), 1))
    parts = np.concatenate(positions)
    counts = np.maximum(np.bincount(parts, minlength=PLACES), 1)
    return {
        name: (np.bincount(parts, np.concatenate(sizes), PLACES) / counts).tolist()
        for name, sizes in (("every_topic", everywhere), ("own_topics", own))
    }


def confidence_by_outcome(pairs: Pairs, labels: Flags) -> Results:
    outcomes = {
        "hit": pairs.yes & labels,
        "correct_rejection": ~pairs.yes & ~labels,
        "miss": ~pairs.yes & labels,
        "false_alarm": pairs.yes & ~labels,
    }
    return {
        name: {
            "pairs": int(which.sum()),
            "confidence": float(pairs.confidence[which].mean()) if which.any() else None,
            "words": float(pairs.words[which].mean()) if which.any() else None,
        }
        for name, which in outcomes.items()
    }


def effort_and_reward(pairs: Pairs, labels: Flags) -> Results:
    """The list runs from the surest yes to the surest no. All figures are percentages."""
    ranked = measures.ranking(np.where(pairs.yes, 1, -1) * (1 + pairs.confidence), labels)
    found = 100 * ranked.hits_within(_EFFORTS / 100 * labels.size) / labels.sum()
    return {
        "effort": _EFFORTS.tolist(),
        "found": found.tolist(),
        "found_within_5": float(np.interp(5, _EFFORTS, found)),
        "found_within_20": float(np.interp(20, _EFFORTS, found)),
        "effort_for_all": float(100 * ranked.taken[ranked.hits.argmax()] / labels.size),
    }


def _validation_errors(train: Sequence[Example]) -> dict[Machine, dict[str, float]]:
    """The error in percent from each start, at the usual threshold."""
    cut = samples.fitting_size(len(train))
    model = train_machines(train[:cut], topics_of(train[:cut]))
    texts = [pack([example.message]) for example in train[cut:]]
    labels = labels_of(train[cut:], model.topics)
    errors: dict[Machine, dict[str, float]] = {machine: {} for machine in MACHINES}
    for machine, start in product(MACHINES, STARTS):
        pairs = decide(starting_from(start, model), machine, USUAL_THRESHOLD, texts)
        errors[machine][start] = _summary(pairs, labels)["error_percent"]
    return errors


def _summary(pairs: Pairs, labels: Flags) -> Results:
    return {
        "words": float(pairs.words.mean()),
        "error_percent": float(100 * np.mean(pairs.yes != labels)),
        **measures.quality(pairs.yes, labels)._asdict(),
    }


def _story(model: StoredModel, test: Sequence[Example], lengths: Longs, starts: Results) -> Results:
    """The story on the shown topic that is nearest to the usual length, however it turns out."""
    on_topic = [at for at, example in enumerate(test) if _SHOWN_TOPIC in example.topics]
    message = test[min(on_topic, key=lambda at: abs(lengths[at] - MEAN_WORDS))].message
    topic = model.topics.index(_SHOWN_TOPIC)
    prior = float(model.weights.prior[topic])
    for_, against = next(traces(model, [pack([message])]))[:, :, topic].T
    return {
        "id": message.id,
        "topic": _SHOWN_TOPIC,
        "words": words(message, model.characters),
        "start": {machine: prior if it == "prior" else 0.0 for machine, it in starts.items()},
        "for": for_.tolist(),
        "against": against.tolist(),
    }


def _baselines(sides: Sides, topics: Sequence[str], progress: Progress) -> Results:
    vocabulary = Vocabulary([example.message for example in sides.train])
    train, test = (vocabulary.sample(side, topics) for side in sides)
    fitting, validation = samples.validation_split(train)
    methods, results = {**BASELINES, "naive_bayes": DUMAIS["naive_bayes"]}, {}
    for name, method in methods.items():
        progress("Lee: baselines", 0.5 / len(methods))
        cuts = measures.thresholds(method(fitting)(validation.counts), validation.labels)
        results[name] = measures.quality(method(train)(test.counts) >= cuts, test.labels)._asdict()
    return results
