"""Examples and hints, read once and then fitted as often as it takes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from router.errors import RouterError
from router.kernels.arrays import Doubles, Floats, Longs
from router.message import Message
from router.model.contents import Characters, Manifest, StoredModel, Weighting
from router.training.datasets.example import Example
from router.training.pool.guesses import Guesses
from router.training.pool.shift import cut_to_length
from router.training.train import corpus
from router.training.train.augmentation import with_dropout, with_filler
from router.training.train.calibration import DESCRIBED
from router.training.train.corpus import label_matrix, unjudged_matrix
from router.training.train.encoder_priors import Knowledge, vocabulary_for
from router.training.train.extra_inputs import Hints
from router.training.train.fitting import DENSE_CELLS, Fitted, Task, fit

Progress = Callable[[str, float], None]  # a stage's name, and the share of all work just done

_GUESS_EMPHASIS = 0.3
# A topic with this many examples learns from no guess. It could only take on strangers that way.
_ENOUGH = 100
FEW_EXAMPLES = 300  # with fewer, a model rests on its guesses
_DRIFT_SHARES = 0.4, 0.6  # of a pool that seems off-topic: from where drift may explain it, to not
_SURE = 0.4  # the chance that a guess needs to be learned from
_NO_SCORE, _HELD_BACK = 0.1, 20  # for the SVM, and for the machines
_NOTHING: Longs = np.zeros(0, np.int64)


class Selection(NamedTuple):
    """What one fit learns from."""

    examples: Longs
    emphasis: Floats | None = None  # for all the examples: how many ordinary ones each counts for
    recency: Doubles | None = None
    held_out: Longs = _NOTHING  # messages of the pool that it must not see
    dense_cells: int = DENSE_CELLS
    corrections: int = 0  # so many of all the examples, at their end


class TrainingSet:
    """Messages are numbered in this order: the examples, the descriptions, the pool."""

    def __init__(
        self,
        examples: Sequence[Example],
        hints: Hints,
        manifest: Manifest,
        characters: Characters,
        weighting: Weighting,
        progress: Progress = lambda stage, share: None,
    ) -> None:
        self.manifest, self._characters, self._size = manifest, characters, len(examples)
        described = [Example(Message("", text), (it,)) for it, text in hints.descriptions.items()]
        self.true_labels = label_matrix([*examples, *described], manifest.topics)
        self.messages = [*with_dropout(examples), *(it.message for it in described), *hints.pool]
        self.pool = np.arange(self.true_labels.shape[0], len(self.messages))
        words = (
            vocabulary_for(self.messages, hints, characters, manifest.passages) if hints else None
        )
        build = partial(
            corpus.build,
            characters=characters,
            weighting=weighting,
            log_odds=manifest.evidence == "log-odds",
            passages=manifest.passages,
            vocabulary=words,
        )
        read = build(self.messages, advance=lambda share: progress("Reading words", 0.2 * share))
        if not read.counts.nnz:
            raise RouterError("the training messages hold no words")
        self.rows = read.counts.shape[1]
        self.knowledge: Knowledge | None = None
        if hints:
            progress("Encoding", 0)
            labels, shown = self.true_labels[: self._size], self.messages[: self._size]
            alike = read
            if cut := cut_to_length(shown, hints.pool):  # the fits still read them whole
                self.messages[: self._size] = cut
                alike = build(self.messages)
            self.knowledge = Knowledge(hints, manifest, alike, self.messages, labels, self.pool)
            self.pool = self.knowledge.pool
        if (manifest.evidence, manifest.svm) == ("learned", "tf-idf"):
            read = with_filler(read, self.true_labels)
        even = np.ones(len(self.messages), np.float32)
        unjudged = unjudged_matrix(examples, manifest.topics)
        unjudged.resize(len(self.messages), len(manifest.topics))
        # A no to one topic must not teach the pool what fits none.
        self._is_bare_no = np.array([bool(it.judged and not it.topics) for it in examples], bool)
        self._task = Task(read, self.true_labels, unjudged, even, weighting, manifest)

    def guesses(self, chosen: Selection) -> Guesses | None:
        """Of the pool's topics, knowing only the chosen examples."""
        if self.knowledge is None or not len(self.pool):
            return None
        examples = chosen.examples[~self._is_bare_no[chosen.examples]]
        if chosen.recency is not None:
            examples = examples[np.argsort(chosen.recency[examples], kind="stable")]
        return self.knowledge.guesses(examples, self._size - chosen.corrections)

    def belief(self, guesses: Guesses | None, chosen: Selection) -> float:
        """In the guesses, from 0 to 1.

        A pool is newer than dated examples, and what has only drifted looks off-topic too. Where
        that may be all, and the examples are enough, the pool would teach more wrong than right.
        """
        if not (guesses and self._may_have_drifted(chosen)):
            return 1.0
        return float(np.interp(guesses.off_topic.mean(), _DRIFT_SHARES, (0, 1)))

    def _may_have_drifted(self, chosen: Selection) -> bool:
        needs_pool = self._size < FEW_EXAMPLES or self.manifest.descriptions
        return not needs_pool and chosen.recency is not None

    def labels(self, guesses: Guesses | None) -> csr_array:
        """Of all the messages, with these guesses for the pool."""
        first, topics = self.true_labels.shape
        guessed = np.zeros((len(self.messages) - first, topics), bool)
        if guesses:
            guessed[self.pool - first] = guesses.labels
        return vstack([self.true_labels, csr_array(guessed)], format="csr")

    def fit(
        self, chosen: Selection, advance: Callable[[float], None] = lambda share: None
    ) -> StoredModel:
        fitted = fit(*self._task_for(chosen), advance)
        for name in self.knowledge.unmatched if self.knowledge else ():
            if not self.manifest.examples[topic := self.manifest.topics.index(name)]:
                self._hold_back(fitted, topic)
        return StoredModel(self.manifest, self._characters, *fitted)

    def _hold_back(self, fitted: Fitted, topic: int) -> None:
        """Nothing in the pool is about it, so only a message that is clearly closer may get it."""
        _, weighting, weights = fitted
        pool = corpus.vectors(self._task.corpus.counts[self.pool], weighting)
        weights.bias[topic] -= max((pool @ weights.svm_column(topic)).max() - _NO_SCORE, 0)
        weights.start[topic] -= _HELD_BACK

    def svm_scores(self, chosen: Selection, messages: Longs) -> Floats:
        """Messages x topics, by a quick fit that teaches the machines nothing."""
        task, taught = self._task_for(chosen)
        _, weighting, weights = fit(replace(task, skim_by_svm=True), taught, lambda share: None)
        counts = task.corpus.counts[messages]
        counts.data *= weighting.terms[counts.indices] > 0
        counts.eliminate_zeros()
        inputs = corpus.vectors(counts, weighting)[:, : len(weights.svm)]
        return np.asarray(inputs @ weights.svm)[:, : len(self.manifest.topics)]

    def _task_for(self, chosen: Selection) -> tuple[Task, Longs]:
        guesses = self.guesses(chosen)
        emphasis = self._task.emphasis.copy()
        if chosen.emphasis is not None:
            emphasis[: self._size] = chosen.emphasis
        hinted = np.arange(self._size, self.true_labels.shape[0])
        if guesses:
            shown = guesses.labels @ self.true_labels[chosen.examples].sum(0)
            emphasis[self.pool] = _GUESS_EMPHASIS * np.maximum(1 - shown / _ENOUGH, 0)
            if self._may_have_drifted(chosen):  # a guess, once learned, would be filed as if sure
                emphasis[self.pool] *= self.belief(guesses, chosen) * ~guesses.labels.any(1)
            emphasis[[*self.knowledge.answers] if self.knowledge else []] = 1
            is_taught = (guesses.chance > _SURE) & (emphasis[self.pool] > 0)
            hinted = np.concatenate([hinted, np.setdiff1d(self.pool[is_taught], chosen.held_out)])
        messages = np.concatenate([chosen.examples, hinted])
        task = replace(
            self._task,
            labels=self.labels(guesses),
            emphasis=emphasis,
            recency=self._padded(chosen),
            dense_cells=chosen.dense_cells,
            prior=self.knowledge.prior() if self.knowledge else None,
            skim_by_svm=self.manifest.machines == DESCRIBED,
        )
        return task, messages

    def _padded(self, chosen: Selection) -> Doubles | None:
        """What is not an example counts as neither old nor new."""
        if chosen.recency is None:
            return None
        middle = chosen.recency[chosen.examples].max(initial=0) / 2
        return np.pad(chosen.recency, (0, len(self.messages) - self._size), constant_values=middle)
