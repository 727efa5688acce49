"""Lee's random walk and accumulator: the daemon's own kernels, set up as the paper has them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from msgspec import structs
from scipy.sparse import csr_array

from router.config.settings import Settings
from router.config.thresholds import Fallback, Skim
from router.kernels.arrays import Doubles, Flags, Floats, Ints
from router.model.contents import Machine, StoredModel, padded
from router.pipeline.classify import batch, characters
from router.pipeline.classify.compiled_model import compile_model
from router.pipeline.classify.texts import Texts
from router.pipeline.classify.weighting import EVEN_GAINS, STANDARD
from router.training.datasets.example import Example
from router.training.train import corpus, evidence, tables
from router.training.train.labels import labels_of
from router.training.train.trainer import untuned

Start = Literal["prior", "zero"]
STARTS: tuple[Start, ...] = ("prior", "zero")
DEFINED_START: dict[Machine, Start] = {"random_walk": "prior", "accumulator": "zero"}
_UNREACHABLE = 1e30


class Pairs(NamedTuple):
    """Each array is messages x topics."""

    yes: Flags
    words: Ints
    confidence: Doubles  # from 0 to 1, in the verdict whichever it is


def train(
    examples: Sequence[Example], topics: Sequence[str], *, exclusive: bool = False
) -> StoredModel:
    """A model of log-odds evidence alone, with no SVM and no tuning."""
    weighting, unicode = STANDARD._replace(gains=EVEN_GAINS), characters.current()
    messages, labels = [example.message for example in examples], labels_of(examples, topics)
    read = corpus.build(messages, unicode, weighting, log_odds=True, advance=lambda share: None)
    rows = read.counts.shape[1]
    weights = tables.empty_tables(rows, padded(len(topics)), None)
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


class Tracer:
    """Reads texts to their end, for the accumulator's totals after every word."""

    def __init__(self, model: StoredModel, longest: int) -> None:
        self._plan = compile_model(model, settings("accumulator", _UNREACHABLE))
        self._scratch = batch.make_scratch(self._plan, longest)
        self._topics = len(model.topics)

    def totals(self, text: Texts) -> Floats:
        """Words x (for, against) x topics."""
        words = batch.run(self._plan, text, self._scratch).words_skimmed[0]
        return self._scratch.trace[:words, :, : self._topics].copy()
