"""Independent topics: each is learned alone against the stream.

Nothing that the topics share depends on which they are, and each one's probability is folded into
its own weights. So a topic whose lessons are unchanged is copied from an earlier model.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from msgspec import structs
from scipy.sparse import csr_array, vstack

from router.corrections.standing import digest
from router.kernels.arrays import Doubles, Flags
from router.message import Message
from router.model.contents import MACHINES, Levels, Manifest, StoredModel, Weights, padded
from router.pipeline.classify import characters
from router.pipeline.classify.words import STANDARD
from router.training.datasets.example import Example
from router.training.encoders.base import NO_SUBJECT, phrases_of
from router.training.encoders.english import english_words
from router.training.pool.interest import Phrase, chances, is_name
from router.training.train import corpus, evidence, fitting
from router.training.train.augmentation import with_filler
from router.training.train.calibration import UNTUNED, platt, with_priorities
from router.training.train.encoder_priors import Knowledge, vocabulary_for
from router.training.train.extra_inputs import Hints
from router.training.train.held_out import HeldOut
from router.training.train.levels import NEVER
from router.training.train.svm_solver import Linear, fit_svm

_LOG_ODDS = 4.0  # for each unit of an SVM's score
_LOWEST_SCORE = -0.75  # so low that `min_probability` alone decides
_LEVELS = Levels(NEVER, 0.0, 0.0, 0.0, 50, 50)
_BLOCK = 32  # topics
_TELLING_WORDS = 4  # stand in for a description
_FOLDS, _USUAL_LENGTH = 4, 150
_DATA, _TEACHER, _PEOPLE = range(3)  # where a lesson is from
# Chosen in the training splits of Reuters and 20 Newsgroups together. A person's answer costs 1.
_TEACHER_COST, _GUESS_COST, _FILLER_COST, _PLANTED_COST = 0.7, 0.5, 0.3, 0.7
_ENOUGH = 100  # examples, beside which a guess counts half
_LIKELY = 0.3  # a guess with this chance is learned as a yes
_PRIOR_SHARE = 0.35
_PLANTED, _PLANTED_TIMES = 16, 7  # messages for each phrase, and its count in them unless a name
_DOUBT, _LIFT = 0.75, 0.35  # on the log odds: guesses are too sure at the top, and too shy below
_DRILLS, _RISE, _HOLDS = 6, 3.0, 0.25


class _Lessons:
    """The examples, a language model's answers, then people's. The later overrule the earlier."""

    def __init__(self, topics: Sequence[str], *sources: Sequence[Example]) -> None:
        every = [it for source in sources for it in source]
        self.messages = [it.message for it in every]
        self.source = np.repeat(range(3), list(map(len, sources)))
        self.yes = corpus.labels_of(every, topics)
        self.judged = ~corpus.unjudged_matrix(every, topics).toarray()
        # Whoever filed the examples never thought of a topic that none of them has.
        self.judged[self.source == _DATA] &= self.yes[self.source == _DATA].any(0)
        self._marks = np.array([digest((it.title, it.body)) for it in self.messages], str)

    def digest(self, topic: int, among: Flags) -> str:
        spoken, yes = self.judged[:, topic] & among, self.yes[:, topic]
        return digest([sorted(self._marks[spoken & it].tolist()) for it in (yes, ~yes)])


def fit_independent(
    manifest: Manifest,
    examples: Sequence[Example],
    hints: Hints,
    corrections: Sequence[Example] | None = None,
    advance: Callable[[float], None] = lambda share: None,
) -> StoredModel:
    """Without `corrections`, an earlier topic keeps whatever answers it has learned."""
    topics, last = manifest.topics, hints.earlier[-1] if hints.earlier else None
    lessons = _Lessons(topics, examples, hints.answers, corrections or ())
    wanted = [
        (
            digest((hints.descriptions.get(name), lessons.digest(at, lessons.source == _DATA))),
            lessons.digest(at, lessons.source != _DATA),
        )
        for at, name in enumerate(topics)
    ]
    compared = slice(1 if corrections is None else 2)
    known = {
        own[compared]: (own, model.weights, at)
        for model in hints.earlier
        for at, own in enumerate(model.manifest.learned_from)
    }
    found = [known.get(it[compared]) for it in wanted]
    untuned = dict.fromkeys(MACHINES, structs.replace(UNTUNED, levels=_LEVELS))
    manifest = structs.replace(
        manifest,
        independent=True,
        exclusive=False,
        learned_from=tuple(old[0] if old else it for old, it in zip(found, wanted, strict=True)),
        svm_thresholds=[_LOWEST_SCORE] * len(topics),
        svm_sigmoid=(0.0, _LOG_ODDS, 0.0),  # a lead over other topics counts for nothing
        machines=last.manifest.machines if last else untuned,
    )
    if last and manifest.learned_from == last.manifest.learned_from:
        return replace(last, manifest=manifest, id="")

    stream = _Stream(manifest, lessons, hints, [at for at, old in enumerate(found) if not old])
    rows = len(stream.weighting.terms)
    weights = fitting.empty_tables(rows, padded(len(topics)), fitting.DENSE_CELLS)
    for first in range(0, len(topics), _BLOCK):
        block = enumerate(found[first : first + _BLOCK], first)
        fits = [_copied(*old[1:], rows) if old else stream.fit(at) for at, old in block]
        skim, svm = (
            Linear(*map(np.hstack, zip(*it, strict=True))) for it in zip(*fits, strict=True)
        )
        fitting.store_block(weights, first, len(fits), skim, svm)
        advance(len(fits) / len(topics))
    model = StoredModel(manifest, stream.characters, stream.vocabulary, stream.weighting, weights)
    if last:
        return model
    seen = HeldOut((model, [Example(it, ()) for it in stream.messages]))
    machines = {it: with_priorities(seen, manifest, it) for it in MACHINES}
    return replace(model, manifest=structs.replace(manifest, machines=machines))


def _copied(weights: Weights, topic: int, rows: int) -> tuple[Linear, Linear]:
    columns = weights.evidence_column(topic), weights.svm_column(topic)
    skim, svm = (np.pad(it, (0, rows - len(it)))[:, None] for it in columns)
    return Linear(skim, weights.start[[topic]]), Linear(svm, weights.bias[[topic]])


class _Stream:
    """The messages, read once for all the `stale` topics."""

    def __init__(
        self, manifest: Manifest, lessons: _Lessons, hints: Hints, stale: list[int]
    ) -> None:
        self._lessons, self._stale = lessons, stale
        plain = Message("", body=" ".join(english_words()[:_USUAL_LENGTH]))  # if there is no pool
        texts = {(it.title, it.body): it for it in [plain, *hints.pool, *lessons.messages]}
        self.messages, places = list(texts.values()), {it: at for at, it in enumerate(texts)}
        self._places = np.array([places[it.title, it.body] for it in lessons.messages], int)
        last = hints.earlier[-1] if hints.earlier else None
        table = self.characters = last.characters if last else characters.current()
        passages = self._passages = manifest.passages
        shared = last.vocabulary if last else vocabulary_for(self.messages, hints, table, passages)
        added = [*lessons.messages, *(Message("", it) for it in hints.descriptions.values())]
        self.vocabulary = corpus.vocabulary_of(added, table, STANDARD, passages, earlier=shared)
        self._spellings, read = self.vocabulary.words(), self._read(self.messages)
        self._counts, unlabelled = read.counts, csr_array((len(texts), 1), dtype=bool)
        self._filled = with_filler(read, unlabelled)

        described = {
            (name := manifest.topics[at]): hints.descriptions.get(name) or self._telling_words(at)
            for at in stale
        }
        self._descriptions = list(described.values())
        self._knowledge = Knowledge(
            Hints(described, hints.pool, hints.encoder),
            structs.replace(manifest, topics=tuple(described)),
            read,
            self.messages,
            unlabelled[:0],
            np.arange(len(texts) if stale else 0),
        )
        prior = self._knowledge.prior()
        fresh = fitting.with_terms(STANDARD, read.counts, unlabelled, prior, self._filled.silent)
        weighting = last.weighting if last else fresh
        # A word that is added weighs what it did while it was unknown, so no other topic notices.
        terms = np.full(len(self._spellings), weighting.unknown**0.5, np.float32)
        terms[: len(shared.words())] = weighting.terms[: len(shared.words())]
        self.weighting = weighting._replace(terms=terms)
        self._heard = ~np.isin(range(len(terms)), self._filled.silent)
        self._vectors = corpus.vectors(self._filled.counts, self.weighting)
        if prior:
            none = np.zeros((0, len(stale)), bool)
            self._priors = _PRIOR_SHARE * prior.weights(self._vectors, none, self.weighting, 0)

    def fit(self, topic: int) -> tuple[Linear, Linear]:
        """Its evidence and its SVM. The rows learned from are messages, filler, then planted."""
        column, given = self._stale.index(topic), self._vectors.shape[0]
        phrases = list(self._phrases(self._descriptions[column]))
        vectors = vstack([self._vectors, self._planted(phrases)], format="csr")
        vectors.data *= self._heard[vectors.indices]
        chance, trust, costs = np.zeros((3, vectors.shape[0]))
        judged = self._lessons.judged[:, topic]
        places, source = self._places[judged], self._lessons.source[judged]
        chance[places] = self._lessons.yes[judged, topic]
        trust[places] = np.where(source == _TEACHER, _TEACHER_COST, 1)
        pool, space = self._knowledge.pool, self._knowledge.space
        costs[pool] = _GUESS_COST * _ENOUGH / (_ENOUGH + chance.sum())
        close = self._knowledge.likeness.closeness(space, np.array([column]))[:, 0]
        chance[pool] = chances(space, self._counts[pool], phrases, close, chance[pool], trust[pool])
        trust[len(self.messages) : given] = _FILLER_COST
        chance[given:], trust[given:] = 1, _PLANTED_COST
        counted = np.where(trust > 0, trust, costs > 0)  # how much of the stream each stands for
        labels = (chance > _LIKELY)[:, None]
        sureness = np.maximum((chance - _LIKELY) / (1 - _LIKELY), 1 - chance / _LIKELY)
        costs = np.where(trust > 0, trust, costs * sureness) * fitting.balanced_costs(labels)[:, 0]

        def fitted(shown: Flags) -> tuple[Linear, Doubles]:
            prior = np.repeat((self._priors[:, column] * self._heard)[:, None], shown.shape[1], 1)
            wanted = np.broadcast_to(labels, shown.shape)
            svm = fit_svm(vectors, wanted, costs[:, None] * shown + fitting.NO_COST, prior)
            return svm, vectors @ svm.weights + svm.bias

        held_out = np.arange(len(chance))[:, None] % _FOLDS == np.arange(_FOLDS)
        unseen = fitted(~held_out)[1][held_out]
        line = platt([unseen], counted * chance, counted * (1 - chance), (0, _LOG_ODDS))
        level, slope = (_DOUBT * line[0] + _LIFT) / _LOG_ODDS, _DOUBT * line[1] / _LOG_ODDS
        corrected = places[source == _PEOPLE]
        for _ in range(_DRILLS):  # until people's corrections hold
            svm, scores = fitted(np.ones_like(labels))
            scores = level + slope * scores
            if not len(
                weak := corrected[scores[corrected, 0] * (2 * chance[corrected] - 1) < _HOLDS]
            ):
                break
            costs[weak] *= _RISE
        svm = Linear(slope * svm.weights, level + slope * svm.bias)
        terms, emphasis = self.weighting.terms * self._heard, counted.astype(np.float32)
        taught = np.arange(given)
        return evidence.learn(
            self._filled.openings,
            taught,
            terms,
            labels[:given],
            emphasis,
            svm.weights.copy(),
            scores[:given].astype(np.float32),
        ), svm

    def _read(self, messages: Sequence[Message]) -> corpus.Corpus:
        return corpus.build(
            messages, self.characters, STANDARD, passages=self._passages, vocabulary=self.vocabulary
        )

    def _telling_words(self, topic: int) -> str:
        """Of a topic that has only examples."""
        present = corpus.presence(self._counts)
        telling = present[self._places[self._lessons.yes[:, topic]]].sum(0) ** 2 / (
            present.sum(0) + 1
        )
        best = (self._spellings[row] for row in np.argsort(-telling, kind="stable")[:50])
        return ", ".join(
            [it for it in best if it.isalpha() and it not in NO_SUBJECT][:_TELLING_WORDS]
        )

    def _phrases(self, description: str) -> Iterator[Phrase]:
        texts = phrases_of(description)
        counts = self._read([Message("", it) for it in texts]).counts
        for text, rows in zip(texts, np.split(counts.indices, counts.indptr[1:-1]), strict=True):
            holders = list(compress(self.messages, self._counts[:, rows].toarray().all(1)))
            if len(rows):
                yield Phrase(rows, self.weighting.terms[rows], is_name(text, description, holders))

    def _planted(self, phrases: list[Phrase]) -> csr_array:
        """Messages with a phrase put in, so that the topic is known before the stream has it."""
        hosts = np.random.RandomState(0).randint(
            self._vectors.shape[0], size=_PLANTED * len(phrases)
        )
        counts = self._filled.counts[hosts].tolil()
        for at, phrase in enumerate(phrases):
            counts[at :: len(phrases), phrase.rows] = 1 if phrase.is_name else _PLANTED_TIMES
        return corpus.vectors(counts.tocsr(), self.weighting)
