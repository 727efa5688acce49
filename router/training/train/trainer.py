"""Training from start to end: read, fit each fold and the whole, then tune on what was held out."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from random import Random

import numpy as np
from msgspec import structs
from scipy.sparse import csr_array

from router.config.settings import Settings
from router.errors import RouterError
from router.kernels.allocator import release_freed_memory
from router.kernels.arrays import Doubles, Longs
from router.model.contents import MACHINES, Evidence, Manifest, StoredModel, Svm
from router.pipeline.classify import characters
from router.pipeline.classify.words import BINARY, EVEN_GAINS, STANDARD
from router.training.datasets.example import Example
from router.training.recurring import recurring_passages
from router.training.train import folds
from router.training.train.calibration import DESCRIBED, UNTUNED, USUAL_SVM, tune
from router.training.train.corpus import label_matrix
from router.training.train.extra_inputs import Hints
from router.training.train.fitting import DENSE_CELLS
from router.training.train.folds import Fold, by_topic
from router.training.train.held_out import HeldOut, Stream, estimate
from router.training.train.independent import fit_independent
from router.training.train.levels import BUDGET
from router.training.train.training_set import FEW_EXAMPLES, Selection, TrainingSet
from router.training.train.training_set import Progress as Progress

_SEVERAL_SHARE = 0.01  # with fewer messages in several topics, those count as filing accidents
_FEW_GUESSES = 1000  # too few to learn when the machines may halt
_MOST_HELD_OUT = 3000  # a fold
_MOST_GUESSES_HELD_OUT = 2400  # in all
_BUDGET_ON_GUESSES = 0.015  # a machine that differs from a guess is often right
_OWN_METHODS = "learned", "tf-idf"
_POOL_FOLDS = 3
_MOST_THREADS = 4
_FOLD_SAVING = 12


@dataclass(frozen=True, slots=True)
class Trained:
    model: StoredModel
    hints: Hints  # those that it trusted
    unseen: Stream | None = None  # what it was tuned on, which may include guesses
    held_out: HeldOut | None = None  # only true examples; None when there were too few
    forward: bool = False  # the folds went forward in time
    unmatched: tuple[str, ...] = ()  # topics whose description suits nothing in the pool


def train(
    examples: Sequence[Example],
    hints: Hints | None = None,
    *,
    evidence: Evidence = "learned",
    svm: Svm = "tf-idf",
    progress: Progress = lambda stage, share: None,
    dense_cells: int = DENSE_CELLS,
) -> Trained:
    # The papers' methods learn from examples alone.
    given = hints if hints is not None and (evidence, svm) == _OWN_METHODS else Hints()
    if given.independent:
        manifest, advance = first_manifest(examples, given), partial(progress, "Fitting")
        return Trained(fit_independent(manifest, examples, given, advance=advance), given)
    hints = given.without([it.message for it in examples])
    labelled_in_pool = len(given.without(()).pool) - len(hints.pool)
    read = partial(_read, evidence=evidence, svm=svm)
    split = folds.split(examples)
    hints = _trusted(hints, examples, read)
    data = read(examples, hints, progress=progress)
    manifest = data.manifest

    whole = Selection(np.arange(len(examples)), None, split.recency, dense_cells=dense_cells)
    guesses = data.guesses(whole)
    labelled = _as_examples(data, data.labels(guesses))
    # All the folds' models are held at once, so where the tables are large theirs keep less.
    large = data.rows * len(manifest.topics) > dense_cells
    part = whole._replace(dense_cells=dense_cells // _FOLD_SAVING) if large else whole
    held = _with_pool(split.folds, part, data)
    selections = [whole, *(chosen for chosen, _ in held)]

    def fit(chosen: Selection) -> StoredModel:
        release_freed_memory()
        return data.fit(chosen, lambda share: progress("Fitting", 0.5 * share / len(selections)))

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as threads:
        model, *fold_models = threads.map(fit, selections)
        release_freed_memory()
        tests = list(zip(fold_models, (messages for _, messages in held), strict=True))
        unseen = None
        if tests:
            numbers = np.concatenate([messages for _, messages in held])
            by_guesses = bool(guesses) and len(examples) < FEW_EXAMPLES
            unseen = estimate(
                HeldOut(*((it, [labelled[at] for at in own]) for it, own in tests)),
                manifest,
                guesses,
                np.where(numbers < len(examples), -1, np.searchsorted(data.pool, numbers)),
                by_guesses=by_guesses,
                belief=data.belief(guesses, whole),
                labelled_in_pool=labelled_in_pool,
            )
            budget = _BUDGET_ON_GUESSES if by_guesses else BUDGET
            manifest = tune(
                unseen, manifest, budget, threads, lambda it: progress("Tuning", 0.3 * it)
            )

    held_out = unseen.held_out if unseen and split.folds else None
    if held_out and guesses:
        held_out = HeldOut(
            *((it, [examples[at] for at in own[own < len(examples)]]) for it, own in tests)
        )
    quality = held_out.quality(manifest, Settings()) if held_out else None
    return Trained(
        replace(model, manifest=structs.replace(manifest, held_out=quality)),
        hints,
        unseen,
        held_out,
        forward=bool(held_out) and split.recency is not None,
        unmatched=data.knowledge.unmatched if data.knowledge else (),
    )


def _read(
    examples: Sequence[Example],
    hints: Hints,
    evidence: Evidence,
    svm: Svm,
    progress: Progress = lambda stage, share: None,
) -> TrainingSet:
    weighting = BINARY if svm == "dumais" else STANDARD
    if evidence == "log-odds":
        weighting = weighting._replace(gains=EVEN_GAINS)
    manifest = first_manifest(examples, hints, evidence, svm)
    return TrainingSet(examples, hints, manifest, characters.current(), weighting, progress)


def first_manifest(
    examples: Sequence[Example], hints: Hints, evidence: Evidence = "learned", svm: Svm = "tf-idf"
) -> Manifest:
    topics = sorted({*hints.descriptions, *(topic for it in examples for topic in it.topics)})
    if not topics:
        raise RouterError("no training message has a topic")
    has_contrast = hints.descriptions or hints.independent or not all(it.topics for it in examples)
    if len(topics) == 1 and not has_contrast:
        raise RouterError(
            f"every training message has the one topic {topics[0]!r}: "
            "add a second topic, or give examples of no topic with --none"
        )
    manifest = untuned(tuple(topics), label_matrix(examples, topics), evidence, svm)
    if hints.descriptions and len(examples) < FEW_EXAMPLES and len(hints.pool) < _FEW_GUESSES:
        manifest = structs.replace(manifest, machines=DESCRIBED)
    passages = hints.earlier[-1].manifest.passages if hints.earlier else ()
    if (evidence, svm) == _OWN_METHODS and not hints.earlier:  # the papers' read everything
        passages = tuple(recurring_passages(examples, hints.pool))
    return structs.replace(manifest, passages=passages, descriptions=dict(hints.descriptions))


def untuned(topics: tuple[str, ...], labels: csr_array, evidence: Evidence, svm: Svm) -> Manifest:
    several = np.count_nonzero(np.diff(labels.indptr) > 1)
    return Manifest(
        topics=topics,
        examples=np.bincount(labels.indices, minlength=len(topics)).tolist(),
        evidence=evidence,
        svm=svm,
        exclusive=bool(several < _SEVERAL_SHARE * max(labels.shape[0], 1)),
        svm_thresholds=[0.0] * len(topics),
        svm_sigmoid=USUAL_SVM,
        machines=dict.fromkeys(MACHINES, UNTUNED),
        knows_none=True,
    )


def _with_pool(
    split: list[Fold], part: Selection, data: TrainingSet
) -> list[tuple[Selection, Longs]]:
    """Each fold and what it holds out: some examples, and some of the pool."""
    guessed = _thinned(data.pool, _MOST_GUESSES_HELD_OUT)
    if not split:
        shares = (guessed[index::_POOL_FOLDS] for index in range(_POOL_FOLDS))
        return [(part._replace(held_out=it), it) for it in shares if len(it)]
    shares = (guessed[index :: max(len(split), _POOL_FOLDS)] for index in range(len(split)))
    return [
        (
            part._replace(examples=fold.train, held_out=share),
            np.concatenate([_thinned(fold.held_out), share]),
        )
        for fold, share in zip(split, shares, strict=True)
    ]


def _as_examples(data: TrainingSet, labels: csr_array) -> list[Example]:
    topics, rows = data.manifest.topics, np.split(labels.indices, labels.indptr[1:-1])
    pairs = zip(data.messages, rows, strict=True)
    return [Example(message, tuple(topics[at] for at in row)) for message, row in pairs]


def _thinned(messages: Longs, most: int = _MOST_HELD_OUT) -> Longs:
    """More would only slow the search for thresholds."""
    return np.sort(np.random.RandomState(0).permutation(messages)[:most])


_FEWEST_TO_JUDGE = 40
_MOST_TOPICS = 64  # enough to judge by, and more would cost as much memory as training itself
_LEAST_GAIN = 0.02  # in the mean reciprocal rank of the right topic


def _trusted(
    hints: Hints,
    examples: Sequence[Example],
    read: Callable[[Sequence[Example], Hints], TrainingSet],
) -> Hints:
    """Word vectors help with a topic such as sport, and can mislead about a project or a person.

    Held-out examples decide. Where they are too few to tell, the vectors stay.
    """
    if not hints.similar_words or len(examples) < _FEWEST_TO_JUDGE:
        return hints
    sample, descriptions = _of_some_topics(examples, hints.descriptions)
    folds = by_topic(sample)  # going forward in time would hold out too few
    with_vectors, without = (
        _reciprocal_ranks(read(sample, Hints(descriptions, (), hints.word_encoder, it)), folds)
        for it in (True, False)
    )
    if len(without) < _FEWEST_TO_JUDGE:
        return hints
    return replace(hints, similar_words=bool((with_vectors - without).mean() >= _LEAST_GAIN))


def _of_some_topics(
    examples: Sequence[Example], descriptions: Mapping[str, str]
) -> tuple[list[Example], dict[str, str]]:
    """Topics with examples are drawn first, since only examples can be held out."""
    shown = {topic for it in examples for topic in it.topics}
    topics = sorted({*shown, *descriptions})
    Random(0).shuffle(topics)
    drawn = set(sorted(topics, key=lambda it: it not in shown)[:_MOST_TOPICS])
    sample = [
        replace(it, topics=tuple(topic for topic in it.topics if topic in drawn))
        for it in examples
        if not it.topics or not drawn.isdisjoint(it.topics)
    ]
    return sample, {topic: text for topic, text in descriptions.items() if topic in drawn}


def _reciprocal_ranks(data: TrainingSet, folds: Sequence[Fold]) -> Doubles:
    """Of each held-out message's best right topic, where the fold was shown that topic."""
    ranks, truth = [], data.true_labels
    for train, held_out in folds:
        labels = truth[held_out].toarray() & (truth[train].sum(0) > 0)
        if (judged := labels.any(1)).any():
            scores = data.svm_scores(Selection(train), held_out[judged])
            best_right = np.where(labels[judged], scores, -np.inf).max(1, keepdims=True)
            ranks += (scores >= best_right).sum(1).tolist()
    return np.asarray(1 / np.array(ranks, float))
