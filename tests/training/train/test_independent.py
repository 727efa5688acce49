"""Topics that are each judged alone, from training to the learner."""

from dataclasses import replace

import numpy as np
import pytest

from router.corrections.correction import Correction
from router.errors import RouterError
from router.message import Message
from router.model import store
from router.training.datasets.example import Example
from router.training.start.topics_file import topics_yaml
from router.training.train import independent
from router.training.train.extra_inputs import Hints
from router.training.train.trainer import train
from tests.support.in_process import command
from tests.support.models import decide, topics_of
from tests.support.samples import DESCRIPTIONS, decisions, messages, samples, write_unlabelled
from tests.support.teaching import Setup

pytestmark = pytest.mark.slow

THREE = {it: DESCRIPTIONS[it] for it in ("billing", "travel", "weather")}
STORM = Message("storm", "Storm grounds flights", "Heavy rain and storms cancel all flights.")


def alone(descriptions, examples=(), pool=None):
    pool = messages(samples()) if pool is None else pool
    return train(examples, Hints(descriptions, pool, independent=True)).model


def probabilities(model, topic):
    made = decisions(model, samples())
    return np.array([sum(it.probability for it in d.topics if it.topic == topic) for d in made])


def f1(model, topic):
    given = probabilities(model, topic) > 0
    wanted = np.array([topic in it.topics for it in samples()])
    return 2 * (given & wanted).sum() / (given.sum() + wanted.sum())


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("interests")
    (folder / "topics.yaml").write_text(topics_yaml(THREE))
    pool = write_unlabelled(folder / "pool.jsonl", samples())
    arguments = "--topics", folder / "topics.yaml", "--unlabelled", pool, "--independent"
    command("train", *arguments, "--model", folder / "model")
    return folder / "model"


@pytest.fixture
def router(tmp_path, trained):
    return Setup(tmp_path, trained)


@pytest.fixture
def fitted(monkeypatch):
    """The descriptions of the topics that are trained, and not copied."""
    found, fit = [], independent._Stream.fit

    def counted(stream, topic):
        found.append(stream._descriptions[stream._stale.index(topic)])
        return fit(stream, topic)

    monkeypatch.setattr(independent._Stream, "fit", counted)
    return found


def test_a_message_gets_every_topic_that_fits_or_none(trained):
    model = store.load(trained)
    assert sorted(topics_of(decide(model, STORM))) == ["travel", "weather"]
    assert topics_of(decide(model, "the recipe for this soup needs leeks and stock")) == []
    assert min(f1(model, it) for it in THREE) > 0.6


def test_training_with_a_further_topic_leaves_the_others_alone(trained):
    before, after = store.load(trained), alone(THREE | {"storms": "Storms and Zorblax"})
    for topic in THREE:
        assert probabilities(after, topic) == pytest.approx(probabilities(before, topic), abs=0.02)


def test_a_name_counts_as_that_word_even_if_the_pool_lacks_it():
    model = alone({"vendor": "News about Zorblax", "rival": "Microsoft"})
    story = samples("markets")[0].message
    for topic, name in ("vendor", "Zorblax"), ("rival", "Microsoft"):
        assert topics_of(decide(model, f"{story.body} So said {name}.")) == [topic]
    assert topics_of(decide(model, f"{story.body} So said Apple, which makes software.")) == []


@pytest.mark.parametrize(
    "pool", [[], ["rain"], ["", "?"], ["rain again"] * 40, ["雨が降る", "晴れ"]]
)
def test_a_poor_pool_or_a_description_of_common_words_still_gives_a_model(pool):
    descriptions = {"weather": DESCRIPTIONS["weather"], "odd": "this and that"}
    model = alone(descriptions, pool=[Message("", body=it) for it in pool])
    assert topics_of(decide(model, "Weather forecast: storms and rain")) == ["weather"]
    assert topics_of(decide(model, "Please pay this invoice")) == []


def test_examples_teach_their_own_topic_and_say_nothing_of_a_described_one():
    assert f1(alone({}, samples("hiring")[:12]), "hiring") > 0.7
    filed = [replace(it, topics=("outdoors",)) for it in samples("weather")]
    assert f1(alone({"weather": DESCRIPTIONS["weather"]}, filed), "weather") > 0.7


def test_each_change_trains_one_topic_at_most_and_keeps_the_rest(router, fitted):
    router.store.append(
        [Correction(STORM, ("weather",)), Correction(samples()[0].message, ("travel",))]
    )
    router.learn()
    before = probabilities(store.load(router.model), "billing")
    for change, expected in [
        (("describe", "payments", "Payments by Zorblax"), ["Payments by Zorblax"]),
        (("describe", "payments", "Card payments"), ["Card payments"]),
        (("rename", "travel", "away"), []),
        (("retire", "weather"), []),
        (("retire", "payments"), []),
        (("retire", "away"), []),
    ]:
        fitted.clear()
        router("topic", *change)
        model = store.load(router.model)
        assert (fitted, model.manifest.independent) == (expected, True)
        assert probabilities(model, "billing") == pytest.approx(before, abs=1e-3)
    with pytest.raises(RouterError, match="a model needs a topic"):
        router("topic", "retire", "billing")


def test_an_answer_for_one_topic_holds_and_can_be_withdrawn(router, fitted):
    story = {"id": STORM.id, "title": STORM.title, "body": STORM.body}
    router.store.append([Correction(STORM, (), judged=("travel",))])
    router.learn()
    assert (router.route(story), fitted) == (["weather"], [THREE["travel"]])
    router("correct", "--withdraw", STORM.id)
    router.learn()
    assert sorted(router.route(story)) == ["travel", "weather"]


def test_an_answer_says_nothing_of_a_topic_that_came_later(router):
    router.store.append([Correction(STORM, ("weather",), at="2020-01-01T00:00:00+00:00")])
    router("topic", "describe", "storms", "Storms and heavy rain")
    router.learn()
    assert sorted(router.route({"title": STORM.title, "body": STORM.body})) == ["storms", "weather"]


def test_an_answer_on_a_retired_topic_leaves_what_was_said_of_the_others(router):
    router.store.append([Correction(STORM, (), judged=(it,)) for it in ("travel", "billing")])
    router("topic", "retire", "billing")
    assert router.route({"title": STORM.title, "body": STORM.body}) == ["weather"]


def test_a_teachers_answer_yields_to_a_persons():
    said = [Example(STORM, ("travel",), judged=("travel",))]
    hints = Hints(THREE, messages(samples()), independent=True, answers=said)
    manifest, corrections = alone(THREE, pool=[]).manifest, [replace(said[0], topics=())]
    model = independent.fit_independent(manifest, [], hints, corrections)
    assert topics_of(decide(model, STORM)) == ["weather"]
