"""Runs the real kernels over messages that a fold's model has never seen."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from router.config.settings import Settings
from router.kernels.arrays import Bytes, Doubles, Flags, Ints, Longs
from router.model.contents import Manifest, Quality, StoredModel
from router.pipeline.classify import batch, lexicon
from router.pipeline.classify.choice import Found
from router.pipeline.classify.classifier import Classifier
from router.pipeline.classify.compiled_model import compile_model
from router.pipeline.classify.texts import Texts, pack
from router.pipeline.classify.words import word_counts
from router.training.datasets.example import Example
from router.training.evaluate import measure


class Outcome(NamedTuple):
    owners: Longs  # by assignment: its message
    topics: Ints
    correct: Flags
    figures: Doubles
    deciders: Bytes  # by message
    words_read: Ints
    words_skimmed: Ints
    words_unknown: Ints


class _Fold(NamedTuple):
    model: StoredModel
    known: lexicon.Lexicon
    examples: list[Example]
    batches: list[Texts]


class HeldOut:
    """All folds' held-out messages, as if they were one test set."""

    def __init__(
        self,
        folds: Sequence[tuple[StoredModel, Longs]],
        examples: Sequence[Example],
        labels: csr_array,
    ) -> None:
        self._folds = [_fold(model, [examples[at] for at in held]) for model, held in folds]
        self.labels = labels[np.concatenate([held for _, held in folds])]
        self.examples = [example for fold in self._folds for example in fold.examples]
        messages = [example.message for example in self.examples]
        self.words = word_counts(messages, folds[0][0].characters)
        owners, topics = self.labels.nonzero()
        self._cells = np.sort(owners.astype(np.int64) * labels.shape[1] + topics)

    def run(self, manifest: Manifest, settings: Settings) -> Outcome:
        found = list(self._batches(manifest, settings))
        sizes = np.concatenate([np.diff(part.firsts) for part in found])
        joined = Found(*map(np.concatenate, zip(*found, strict=True)))
        owners = np.repeat(np.arange(len(sizes)), sizes)
        correct = np.isin(owners * self.labels.shape[1] + joined.topics, self._cells)
        return Outcome(
            owners,
            joined.topics,
            correct,
            joined.figures,
            joined.deciders,
            joined.words_read,
            joined.words_skimmed,
            joined.words_unknown,
        )

    def quality(self, manifest: Manifest, settings: Settings) -> Quality:
        decisions = []
        for fold in self._folds:
            classifier = Classifier(replace(fold.model, manifest=manifest), settings)
            decisions += classifier.classify([example.message for example in fold.examples])[0]
        return measure(decisions, [it.topics for it in self.examples], int(self.words.sum()))

    def _batches(self, manifest: Manifest, settings: Settings) -> Iterator[Found]:
        for fold in self._folds:
            plan = compile_model(replace(fold.model, manifest=manifest), settings, fold.known)
            scratch = batch.make_scratch(plan)
            yield from (batch.run(plan, texts, scratch) for texts in fold.batches)


def _fold(model: StoredModel, examples: list[Example]) -> _Fold:
    messages = [example.message for example in examples]
    batches = [pack(messages[at : at + batch.BATCH]) for at in range(0, len(messages), batch.BATCH)]
    return _Fold(model, lexicon.build(model.vocabulary), examples, batches)
