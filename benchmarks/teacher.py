"""What a language model's answers teach. The teacher is a stand-in that knows the true labels."""

import random
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import corpora
from benchmarks.figures import Figure, at_least
from benchmarks.models import ALWAYS_ANSWER, DEFAULTS
from router.config.servers import Llm
from router.config.settings import Settings
from router.model.contents import Quality, StoredModel
from router.pipeline.classify.classifier import Classifier
from router.training.datasets.example import Example
from router.training.evaluate import measure
from router.training.learn.chat import text_of
from router.training.learn.data import TrainingData
from router.training.learn.updater import install_trained
from router.training.start.sources import hints_for
from router.training.start.topics_file import read_topics
from router.training.train.trainer import train
from tests.support import llm

_SCORE = "{:.3f}"


class Trial:
    def __init__(self, descriptions: Mapping[str, str], pool: Sequence[Example]) -> None:
        self._data = TrainingData([], hints_for([], descriptions, pool))
        self._truth = {text_of(it.message): it.topics for it in pool}
        self.untaught = train([], self._data.hints)

    def taught(self, most: int, wrong: float | None) -> tuple[StoredModel, int]:
        """The model, and how many requests it took. With `wrong` None, answers are random."""

        def answer(request: Any) -> list[str]:
            text, topics = llm.text_of(request), llm.topics_of(request)
            chance, true = random.Random(text), [it for it in self._truth[text] if it in topics]
            if wrong is None:
                return [chance.choice(topics)]
            is_wrong = chance.random() < wrong
            return [chance.choice([it for it in topics if it not in true])] if is_wrong else true

        with llm.stand_in(answer) as server, TemporaryDirectory() as folder:
            settings = Settings(llm=Llm(url=server.url, model="stand-in", max_messages=most))
            model, _ = install_trained(self.untaught, self._data, Path(folder, "model"), settings)
        return model, len(server.requests)


def quality(model: StoredModel, test: Sequence[Example], settings: Settings) -> Quality:
    decisions, _ = Classifier(model, settings).classify([it.message for it in test])
    truth = [tuple(topic for topic in it.topics if topic in model.topics) for it in test]
    return measure(decisions, truth, words=0)


def figures() -> Iterator[Figure]:
    corpus = corpora.newsgroups()
    pool, test = corpora.examples(corpus.train), corpora.examples(corpus.test)
    descriptions = read_topics(corpora.SHARED / "topics" / "20news.yaml")

    def figure(name: str, model: StoredModel, asked: int, target: float) -> Figure:
        default, always = (quality(model, test, it) for it in (DEFAULTS, ALWAYS_ANSWER))
        beside = f"by default {default.coverage:.0%} routed, {default.precision:.0%} of them right"
        return at_least(name, always.accuracy, target, _SCORE, f"{asked:,} asked; {beside}")

    trial = Trial(descriptions, pool)
    untaught = quality(trial.untaught.model, test, ALWAYS_ANSWER).accuracy
    yield figure("No teacher", trial.untaught.model, 0, 0)._replace(target="", met=None)
    yield figure("A stand-in, a tenth of its answers wrong", *trial.taught(1000, 0.1), 0.84)
    yield figure("A stand-in that answers at random", *trial.taught(1000, None), untaught)

    trial = Trial(dict(sorted(descriptions.items())[::4]), pool)
    before, after = (
        quality(it, test, DEFAULTS).micro_f1
        for it in (trial.untaught.model, trial.taught(500, 0.1)[0])
    )
    name = "Five newsgroups described, 500 answers of the first stand-in: micro-F1"
    yield at_least(name, after, before, _SCORE, f"{before:.3f} with no teacher")
