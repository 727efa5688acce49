"""Training from descriptions, a few examples and unlabelled messages."""

from dataclasses import replace

import numpy as np
import pytest

from router.config.settings import Settings
from router.corrections.correction import Correction
from router.message import Message
from router.model.store import load, save
from router.training.datasets.example import Example
from router.training.learn.retrainer import Retrainer
from router.training.start.overview import is_guessing, overlapping
from router.training.start.sources import hints_for
from router.training.train.extra_inputs import Hints
from router.training.train.trainer import train
from tests.support.models import decide, topics_of
from tests.support.samples import DESCRIPTIONS, decisions, messages, samples, share_right

pytestmark = pytest.mark.slow
ALWAYS = {"fallback": {"min_probability": 0}}


def first(count, *topics):
    return [it for topic in topics or DESCRIPTIONS for it in samples(topic)[:count]]


def later(*topics):
    return [it for topic in topics or DESCRIPTIONS for it in samples(topic)[24:]]


@pytest.fixture(scope="module")
def described():
    return train([], Hints(DESCRIPTIONS))


def test_descriptions_alone_route_and_claim_no_accuracy(described):
    assert share_right(described.model, samples()) > 0.7
    assert described.model.manifest.held_out is None
    assert (described.unmatched, overlapping(DESCRIPTIONS, None)) == ((), [])


def test_a_word_that_no_description_has_speaks_for_its_topic(described):
    assert topics_of(decide(described.model, "a blizzard with sleet and frost")) == ["weather"]
    assert topics_of(decide(described.model, "and so it was that they did")) == []


def test_the_machines_halt_early_on_a_clear_message(described):
    body = " ".join(it.body for it in messages(samples("weather")[:8]))
    decision = decide(described.model, body)
    assert (topics_of(decision), decision.decided_by) == (["weather"], "accumulator")
    assert decision.words_read < len(body.split()) / 2


def test_priority_ranks_the_right_answers_first(described):
    made = decisions(described.model, samples(), **ALWAYS)
    right = np.array(
        [topics_of(d) == list(it.topics) for d, it in zip(made, samples(), strict=True)]
    )
    ranked = right[np.argsort([-it.priority for it in made])]
    assert ranked[:100].mean() > 0.95 > ranked[-100:].mean()


def test_the_same_descriptions_give_the_same_file(described, tmp_path):
    again = train([], Hints(DESCRIPTIONS)).model
    assert save(described.model, tmp_path / "one") == save(again, tmp_path / "other")
    assert load(tmp_path / "one").manifest.descriptions == DESCRIPTIONS


def test_unlabelled_messages_teach_words_that_have_no_meaning(described):
    pool = [
        Message(it.message.id, it.message.title, f"{it.message.body} zqx{it.topics[0][::-1]}")
        for it in samples()
    ]
    model = train([], Hints(DESCRIPTIONS, pool)).model
    assert topics_of(decide(model, "zqxtrops", **ALWAYS)) == ["sport"]
    assert share_right(model, samples()) > share_right(described.model, samples())


def test_word_vectors_make_more_of_three_examples():
    plain, helped = train(first(3)), train(first(3), hints_for(first(3)))
    assert share_right(helped.model, later()) > share_right(plain.model, later()) + 0.15


def test_word_vectors_are_dropped_where_topics_have_no_meaning():
    folders = [
        Example(Message(str(n), f"zqx{n % 4}", it.message.body), (f"project {n % 4}",))
        for n, it in enumerate(samples()[::4])
    ]
    assert hints_for(folders).similar_words
    assert not train(folders, hints_for(folders)).hints.similar_words
    assert train(first(6), hints_for(first(6))).hints.similar_words


def test_word_vectors_are_judged_on_part_of_many_topics():
    folders = [
        Example(Message(str(n), f"zqx{n % 70}", f"note {n}"), (f"project {n % 70}",))
        for n in range(420)
    ]
    trained = train(folders, hints_for(folders))
    assert not trained.hints.similar_words
    assert topics_of(decide(trained.model, "zqx9", **ALWAYS)) == ["project 9"]  # the last by name


def test_word_vectors_are_judged_on_topics_that_have_examples():
    folders = [
        Example(Message(str(n), f"zqx{n % 4}", it.message.body), (f"project {n % 4}",))
        for n, it in enumerate(samples()[::4])
    ]
    described = {f"area {n}": f"News from area {n}" for n in range(200)}
    assert not train(folders, hints_for(folders, described)).hints.similar_words


def test_some_topics_may_be_described_and_others_shown():
    examples = [*first(24, "billing", "hiring"), *first(3, "sport")]
    descriptions = {topic: DESCRIPTIONS[topic] for topic in ("travel", "weather")}
    pool = first(24, "sport", "travel", "weather")
    model = train(examples, hints_for(examples, descriptions, pool)).model
    assert model.manifest.examples == [24, 24, 3, 0, 0]
    for topic in model.topics:
        assert share_right(model, later(topic), **ALWAYS) >= 0.9, topic
        # Three examples leave it unsure, and what it is unsure of stays unrouted.
        assert share_right(model, later(topic)) >= (0.4 if topic == "sport" else 0.9), topic


def test_messages_that_no_description_fits_mostly_stay_unrouted():
    half = dict(list(DESCRIPTIONS.items())[::2])
    model = train([], Hints(half, messages(samples()))).model
    others = [replace(it, topics=()) for it in samples() if it.topics[0] not in half]
    assert share_right(model, others) > 0.6
    assert share_right(model, samples(*half)) > 0.7


def test_a_description_that_matches_nothing_and_two_that_overlap_are_found():
    more = {"cooking": "Recipes for baking bread and cakes", "trips": "Trips, flights and hotels"}
    trained = train([], Hints(DESCRIPTIONS | more, messages(samples())))
    assert trained.unmatched == ("cooking",)
    assert overlapping(DESCRIPTIONS | more, None) == [("travel", "trips")]


@pytest.mark.parametrize("pool", [["rain"], ["", "?"], ["rain again"] * 40, ["雨が降る", "晴れ"]])
def test_one_description_and_a_poor_pool_still_give_a_model(pool):
    hints = Hints(
        {"weather": "Rain and storms"}, [Message(str(n), it) for n, it in enumerate(pool)]
    )
    assert topics_of(decide(train([], hints).model, "Rain and storms")) == ["weather"]


def test_a_correction_outranks_the_guess_for_its_message():
    retrainer = Retrainer([], hints=Hints(DESCRIPTIONS, messages(samples())))
    message = samples("weather")[0].message
    assert topics_of(decide(retrainer.base.model, message)) == ["weather"]
    model = retrainer.teach([Correction(message, ("travel",))], Settings()).model
    assert topics_of(decide(model, message)) == ["travel"]
    assert share_right(model, samples("weather")) > 0.7


def test_a_description_and_five_corrections_bring_a_new_topic():
    data = first(24, *set(DESCRIPTIONS) - {"weather"})
    retrainer = Retrainer(data, hints=Hints({"weather": DESCRIPTIONS["weather"]}))
    corrections = [Correction(it.message, it.topics) for it in first(5, "weather")]
    model = retrainer.teach(corrections, Settings()).model
    assert share_right(model, later("weather")) >= 0.75
    assert sum(topics_of(it) == ["weather"] for it in decisions(model, later())) <= 14


def test_labels_that_have_nothing_to_do_with_the_text_are_called_guessing():
    labels = np.random.RandomState(0).choice(list("abcd"), len(samples()))
    shuffled = train(
        [Example(it.message, (str(own),)) for it, own in zip(samples(), labels, strict=True)]
    )
    sound = train(samples())
    assert is_guessing(shuffled.held_out, shuffled.model.manifest)
    assert not is_guessing(sound.held_out, sound.model.manifest)
