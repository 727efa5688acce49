"""Training from start to end: read, fit each fold and the whole, then tune on what was held out."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from router.errors import RouterError
from router.kernels.arrays import Longs
from router.model.contents import MACHINES, Evidence, Manifest, StoredModel, Svm
from router.pipeline.classify import characters
from router.pipeline.classify.weighting import BINARY, EVEN_GAINS, STANDARD
from router.training.datasets.example import Example
from router.training.train import corpus, folds
from router.training.train.calibration import USUAL_SVM
from router.training.train.fitting import Task, fit
from router.training.train.held_out import HeldOut, Unseen, label_matrix
from router.training.train.tables import DENSE_CELLS
from router.training.train.tuning import UNTUNED, tune

_SEVERAL_SHARE = 0.01  # with fewer messages in several topics, those count as filing accidents
_MOST_HELD_OUT = 3000  # a fold
_MOST_THREADS = 4
_FOLD_SAVING = 12

Progress = Callable[[str, float], None]  # a stage's name, and the share of all work just done


@dataclass(frozen=True, slots=True)
class Trained:
    model: StoredModel
    unseen: Unseen | None  # None when there were too few messages to hold any out
    forward: bool  # the folds went forward in time


def train(
    examples: Sequence[Example],
    *,
    evidence: Evidence = "learned",
    svm: Svm = "tf-idf",
    emphasis: Sequence[float] | None = None,
    progress: Progress = lambda stage, share: None,
    dense_cells: int = DENSE_CELLS,
) -> Trained:
    """`emphasis` is how many ordinary examples each one counts for."""
    topics, labels = _labels(examples)
    weighting = BINARY if svm == "dumais" else STANDARD
    if evidence == "log-odds":
        weighting = weighting._replace(gains=EVEN_GAINS)
    tables = characters.current()
    read = corpus.build(
        [example.message for example in examples],
        tables,
        weighting,
        log_odds=evidence == "log-odds",
        advance=lambda share: progress("Reading words", 0.2 * share),
    )
    if not read.counts.nnz:
        raise RouterError("the training messages hold no words")

    split = folds.split(examples)
    weight = np.array([1.0] * len(examples) if emphasis is None else emphasis, np.float32)
    task = Task(read, labels, split.recency, weight, weighting, evidence, svm, dense_cells)
    manifest = untuned(topics, labels, evidence, svm)
    strange = folds.off_topic(labels) if split.folds else None
    parts = [*split.folds, *([strange] if strange else [])]
    subsets = [np.arange(len(examples)), *(fold.train for fold in parts)]

    # All the folds' models are held at once, so where the tables are large theirs keep less.
    large = read.counts.shape[1] * len(topics) > dense_cells
    fold_task = replace(task, dense_cells=dense_cells // _FOLD_SAVING) if large else task

    def fit_subset(own: Task, messages: Longs) -> StoredModel:
        fitted = fit(own, messages, lambda share: progress("Fitting", 0.5 * share / len(subsets)))
        return StoredModel(manifest, tables, *fitted)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        model, *fold_models = pool.map(fit_subset, [task, *[fold_task] * len(parts)], subsets)
        if not fold_models:
            return Trained(model, None, forward=False)
        tests = [(it, _thinned(fold.held_out)) for it, fold in zip(fold_models, parts, strict=True)]
        unseen = Unseen(
            HeldOut(tests[: len(split.folds)], examples, labels),
            HeldOut(tests[-1:], examples, labels) if strange else None,
        )
        tuned = tune(unseen, manifest, pool, lambda share: progress("Tuning", 0.3 * share))
    return Trained(replace(model, manifest=tuned), unseen, forward=split.recency is not None)


def _labels(examples: Sequence[Example]) -> tuple[tuple[str, ...], csr_array]:
    topics = tuple(sorted({topic for example in examples for topic in example.topics}))
    if not topics:
        raise RouterError("no training message has a topic")
    if len(topics) == 1 and all(example.topics for example in examples):
        raise RouterError(
            f"every training message has the one topic {topics[0]!r}: "
            "add a second topic, or give examples of no topic with --none"
        )
    return topics, label_matrix(examples, topics)


def untuned(topics: tuple[str, ...], labels: csr_array, evidence: Evidence, svm: Svm) -> Manifest:
    return Manifest(
        topics=topics,
        examples=np.bincount(labels.indices, minlength=len(topics)).tolist(),
        evidence=evidence,
        svm=svm,
        exclusive=bool(np.mean(np.diff(labels.indptr) > 1) < _SEVERAL_SHARE),
        svm_thresholds=[0.0] * len(topics),
        svm_sigmoid=USUAL_SVM,
        machines=dict.fromkeys(MACHINES, UNTUNED),
    )


def _thinned(messages: Longs) -> Longs:
    """More would only slow the search for thresholds."""
    return np.sort(np.random.RandomState(0).permutation(messages)[:_MOST_HELD_OUT])
