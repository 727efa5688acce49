"""Models that are trained once a run. The router's have the default settings."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from benchmarks.corpora import Corpus, examples, reuters_r90
from router.config.settings import Settings
from router.config.thresholds import Fallback
from router.model.store import save
from router.pipeline.decider import Decider
from router.training.train.trainer import train

if TYPE_CHECKING:
    from benchmarks.peers import FastText

DEFAULTS = Settings()
ALWAYS_ANSWER = Settings(fallback=Fallback(min_probability=0))
_SCRATCH = TemporaryDirectory(prefix="router-bench-")


@cache
def scratch(name: str) -> Path:
    (folder := Path(_SCRATCH.name, name)).mkdir()
    return folder


@cache
def fasttext() -> "FastText":
    from benchmarks.peers import FastText  # only the parts that race it need it built

    return FastText(examples(reuters_r90().train), scratch("fasttext"))


def model_file(corpus: Corpus) -> Path:
    path = scratch("models") / f"{corpus.name}.model"
    if not path.exists():
        save(train(examples(corpus.train)).model, path)
    return path


def decider(corpus: Corpus, settings: Settings) -> Decider:
    return Decider.load(model_file(corpus), settings)
