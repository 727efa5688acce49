"""Independent topics: their quality, what a further one changes, and 500 at once."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean

import msgspec
import numpy as np

from benchmarks import corpora
from benchmarks.figures import MEGABYTES, SHARE, TIMES, Figure, at_least, at_most
from benchmarks.growth import peak_megabytes
from benchmarks.models import DEFAULTS, scratch
from benchmarks.timing import race, seconds
from router.corrections.correction import Correction
from router.model.contents import StoredModel
from router.model.store import load
from router.pipeline.classify.classifier import Classifier
from router.pipeline.classify.words import words
from router.training.datasets.example import Example
from router.training.evaluate import measure
from router.training.learn.retrainer import Retrainer
from router.training.learn.usefulness import Scorer
from router.training.start.sources import hints_for
from router.training.start.topics_file import read_topics, topics_yaml
from router.training.train.trainer import train

_SCORE = "{:.3f}"
_ROUNDS, _EACH_ROUND = 5, 10
_ADDED = "grain"  # it overlaps wheat
_MANY, _TOO_COMMON, _WORDS_DRAWN_FROM = 500, 300, 3000


def figures() -> Iterator[Figure]:
    corpus = corpora.reuters_r90()
    pool, test = corpora.examples(corpus.train), corpora.examples(corpus.test)
    described = read_topics(corpora.SHARED / "topics" / "reuters-interests.yaml")
    retrainer, competing = _retrainer(described, pool), _competing(described, pool)
    model = retrainer.base.model
    yield _quality("14 interests on Reuters, macro-F1", model, test, 0.75, competing)
    yield _quality("… with 50 true answers a topic", _answered(retrainer, pool), test, 0.80)
    yield _speed("… speed, against competing topics", model, competing, test)

    fewer = _retrainer({it: described[it] for it in described if it != _ADDED}, pool[::2])
    hints = replace(retrainer.hints, earlier=[fewer.base.model])
    for name, before, after in (
        ("added, from a pool that has doubled", fewer.base.model, train([], hints).model),
        ("trained with them anew", _retrainer(fewer.hints.descriptions, pool).base.model, model),
    ):
        was, now = ({it for it in _given(one, test) if it[1] != _ADDED} for one in (before, after))
        name, beside = f"The others' decisions that change when one is {name}", f"of {len(was):,}"
        yield at_most(name, len(was ^ now) / len(was), 0.02, SHARE, f"{len(was ^ now)} {beside}")

    news = corpora.newsgroups()
    posts, later = corpora.examples(news.train), corpora.examples(news.test)
    groups = dict(sorted(read_topics(corpora.SHARED / "topics" / "20news.yaml").items())[::2])
    alone, rivals = _retrainer(groups, posts).base.model, _competing(groups, posts)
    yield _quality("Every second newsgroup, macro-F1", alone, later, None, rivals)
    yield _speed("… speed, against competing topics", alone, rivals, later)
    yield from _many(model, pool, test)


def _retrainer(described: Mapping[str, str], pool: Sequence[Example]) -> Retrainer:
    return Retrainer([], hints=replace(hints_for([], described, pool), independent=True))


def _competing(described: Mapping[str, str], pool: Sequence[Example]) -> StoredModel:
    return train([], hints_for([], described, pool)).model


def _given(model: StoredModel, test: Sequence[Example]) -> set[tuple[int, str]]:
    decisions, _ = Classifier(model, DEFAULTS).classify([it.message for it in test])
    return {(at, it.topic) for at, decision in enumerate(decisions) for it in decision.topics}


def _quality(
    name: str,
    model: StoredModel,
    test: Sequence[Example],
    target: float | None,
    competing: StoredModel | None = None,
) -> Figure:
    truth = [[topic for topic in it.topics if topic in model.topics] for it in test]
    messages = [it.message for it in test]
    decisions, _ = Classifier(model, DEFAULTS).classify(messages)
    found = measure(decisions, truth, 0)
    stated = mean(it.probability for each in decisions for it in each.topics)
    beside = f"{found.precision:.0%} right, at a stated {stated:.0%}"
    if competing:
        rival = measure(Classifier(competing, DEFAULTS).classify(messages)[0], truth, 0)
        beside += f"; competing topics {rival.macro_f1:.3f}"
    if target is None:
        return Figure(name, _SCORE.format(found.macro_f1), beside=beside)
    return at_least(name, found.macro_f1, target, _SCORE, beside)


def _answered(retrainer: Retrainer, pool: Sequence[Example]) -> StoredModel:
    """In each round, every topic gets a yes or no on the stories that it is least sure of."""
    model, said = retrainer.base.model, dict[int, list[str]]()
    for _ in range(_ROUNDS):
        doubts = np.abs(Scorer(model).scores([it.message for it in pool])).T
        for topic, own in zip(model.topics, doubts, strict=True):
            fresh = [at for at in np.argsort(own).tolist() if topic not in said.get(at, ())]
            for at in fresh[:_EACH_ROUND]:
                said.setdefault(at, []).append(topic)
        answers = [
            Correction(pool[at].message, (*sorted({*own} & {*pool[at].topics}),), judged=(*own,))
            for at, own in said.items()
        ]
        model = retrainer.teach(answers, DEFAULTS).model
    return model


def _speed(name: str, model: StoredModel, other: StoredModel, test: Sequence[Example]) -> Figure:
    messages = [it.message for it in test]
    ours, theirs = race(
        *(partial(Classifier(it, DEFAULTS).classify, messages) for it in (model, other))
    )
    return Figure(name, TIMES.format(theirs / ours), beside=f"{len(test) / ours:,.0f} a second")


def _many(few: StoredModel, pool: Sequence[Example], test: Sequence[Example]) -> Iterator[Figure]:
    """Each is two words of the pool, drawn at random."""
    uses = Counter(word for it in pool for word in sorted({*words(it.message)}) if word.isalpha())
    common, chance = [it for it, _ in uses.most_common(_WORDS_DRAWN_FROM)], random.Random(0)
    described = {f"t{n}": ", ".join(chance.sample(common[_TOO_COMMON:], 2)) for n in range(_MANY)}
    folder = scratch("interests")
    topics, data, model = (folder / it for it in ("topics.yaml", "pool.jsonl", "many.model"))
    topics.write_text(topics_yaml(described))
    records = [{"title": it.message.title, "body": it.message.body} for it in pool]
    data.write_bytes(msgspec.json.Encoder().encode_lines(records))

    def timed(name: str, *arguments: str | Path) -> Figure:
        peaks: list[float] = []
        took = seconds(lambda: peaks.append(peak_megabytes(*arguments, "--model", model)))
        return Figure(name, f"{took:.0f} s", beside=MEGABYTES.format(peaks[0]))

    sources = "--topics", topics, "--unlabelled", data, "--independent"
    yield timed(f"{_MANY} generated interests: training", "train", *sources)
    before = load(model)
    adding = "topic", "describe", "added", "Coffee", "--corrections", folder / "corrections.jsonl"
    yield timed("… adding one with `router topic`", *adding)
    was, now = (
        {it for it in _given(one, test) if it[1] != "added"} for one in (before, load(model))
    )
    yield at_most("… the others' decisions that change", len(was ^ now) / len(was), 0.02, SHARE)
    size = f"a file of {model.stat().st_size / 1e6:.0f} MB"
    serving = peak_megabytes("classify", "--model", model, data)
    yield Figure("… memory to classify", MEGABYTES.format(serving), beside=size)
    yield _speed("… speed, against the 14", before, few, test)
