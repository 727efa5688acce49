import random
from dataclasses import replace

import pytest

from router.errors import RouterError
from router.message import Message
from router.model.store import load, save
from router.training.datasets.example import Example
from router.training.train.trainer import train
from tests.support.models import decide, topics_of, toy_examples
from tests.support.toy import WORDS, story


def labelled(text, *topics):
    return Example(Message("", body=text), topics)


def fresh(topic):
    return Message(**story(topic, 999))


@pytest.mark.slow
@pytest.mark.parametrize("evidence", ["learned", "log-odds"])
@pytest.mark.parametrize("machine", ["accumulator", "random_walk"])
def test_clear_messages_halt_early_on_the_right_topic(evidence, machine):
    model = train(toy_examples(), evidence=evidence).model
    for topic in WORDS:
        decision = decide(model, fresh(topic), skim={"machine": machine})
        assert (topics_of(decision), decision.decided_by) == ([topic], machine)
        assert decision.words_read < 25


@pytest.mark.slow
def test_the_same_data_gives_the_same_file(tmp_path):
    for name in "ab":
        save(train(toy_examples()).model, tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("topics", [2, 3])
def test_a_message_that_fits_no_topic_is_unrouted(topics):
    model = train([it for it in toy_examples() if it.topics[0] in list(WORDS)[:topics]]).model
    assert decide(model, "the recipe for this soup is about leeks and a week of stock").topics == []


@pytest.mark.slow
def test_several_topics_and_none():
    both = [
        labelled(f"{story('sport', n)['body']} {story('weather', n)['body']}", "sport", "weather")
        for n in range(100, 130)
    ]
    chatter = [labelled(f"lunch picnic sandwich today {n}") for n in range(30)]
    model = train(toy_examples() + both + chatter).model
    mixed = "match rain goal storm referee forecast league frost striker thunder"
    assert sorted(topics_of(decide(model, mixed))) == ["sport", "weather"]
    assert decide(model, "picnic lunch today").status == "unrouted"


def test_one_topic_is_enough_beside_examples_of_none():
    model = train(
        [replace(it, topics=it.topics * (it.topics == ("sport",))) for it in toy_examples()]
    ).model
    assert topics_of(decide(model, fresh("sport"))) == ["sport"]
    assert topics_of(decide(model, fresh("billing"))) == []


def test_with_one_example_a_topic_the_svm_decides(tmp_path):
    save(
        train([labelled("invoice overdue", "bills"), labelled("goal match", "sport")]).model,
        tmp_path / "m",
    )
    decision = decide(load(tmp_path / "m"), "overdue invoice")
    assert (topics_of(decision), decision.decided_by) == (["bills"], "svm")


def test_held_out_quality_is_not_flattered_by_copies():
    chance = random.Random(0)
    noise = [
        labelled(" ".join(f"w{chance.randrange(9999)}" for _ in range(30)), chance.choice("ab"))
        for _ in range(80)
    ]
    assert train(noise * 3).model.manifest.held_out.accuracy < 0.7


@pytest.mark.slow
def test_a_plural_counts_as_its_singular():
    model = train([*toy_examples(), labelled("invoices", "billing")]).model
    assert decide(model, "invoices").topics == decide(model, "invoice").topics != []


@pytest.mark.slow
def test_with_many_topics_rare_words_keep_only_their_largest_weights():
    chance = random.Random(0)

    def text(topic):
        return " ".join(f"t{topic}w{chance.randrange(10)}" for _ in range(15))

    examples = [labelled(text(topic), f"{topic}") for topic in range(40) for _ in range(6)]
    model = train(examples, dense_cells=400).model
    assert model.weights.svm.shape == (10, 40)
    for topic in range(40):
        assert topics_of(decide(model, text(topic))) == [f"{topic}"]
        forced = decide(model, text(topic), fallback={"scorer": "forced_choice"})
        assert topics_of(forced) == [f"{topic}"]


@pytest.mark.parametrize(
    ("examples", "cause"),
    [
        ([labelled("text")], "no training message has a topic"),
        ([labelled("a", "x"), labelled("b", "x")], "add a second topic"),
        ([labelled("...", "x"), labelled("!", "y")], "no words"),
    ],
)
def test_data_that_teaches_nothing_is_refused(examples, cause):
    with pytest.raises(RouterError, match=cause):
        train(examples)


@pytest.mark.slow
def test_a_no_to_one_topic_does_not_speak_against_the_others():
    one, other = list(WORDS)[:2]
    refused = [Example(Message(**story(one, 500 + n)), ()) for n in range(300)]
    for judged, expected in ((other,), [one]), ((one,), []):
        model = train([*toy_examples(), *(replace(it, judged=judged) for it in refused)]).model
        decision = decide(
            model,
            fresh(one),
            skim={"max_words": 0},
            fallback={"threshold": 0, "min_probability": 1},
        )
        assert topics_of(decision) == expected
