import math
from itertools import product

import numpy as np
import pytest

from router.model.contents import MACHINES
from router.pipeline.classify.texts import pack
from router.studies import lee
from router.studies.lee import Pairs
from tests.support.studies import example

TRAINING = [example("corn corn corn rose", "grain"), *[example("oil rose corn oil", "crude")] * 2]


def texts(*bodies):
    return [pack([example(body).message]) for body in bodies]


def evidence(model):
    return dict(zip(model.vocabulary.words(), model.weights.evidence, strict=True))


def plain_machine(steps, start, machine, threshold):
    """The paper's definition. An unknown word is None."""
    for_, against = max(start, 0), max(-start, 0)
    for read, step in enumerate(steps, 1):
        for_, against = for_ + max(step or 0, 0), against + max(-(step or 0), 0)
        reached = abs(for_ - against) if machine == "random_walk" else max(for_, against)
        if reached >= threshold and any(it is not None for it in steps[:read]):
            return for_ > against, read
    return for_ > against, len(steps)


@pytest.fixture(scope="module")
def model():
    return lee.train_machines(TRAINING, ["crude", "grain"])


def test_evidence_is_the_log_ratio_of_a_words_shares(model):
    assert evidence(model)["corn"][1] == pytest.approx(math.log((3.01 / 4.03) / (2.01 / 8.03)))
    assert model.weights.prior[:2] == pytest.approx([math.log(2), -math.log(2)])


@pytest.mark.parametrize(("machine", "start"), list(product(MACHINES, lee.STARTS)))
@pytest.mark.parametrize("threshold", [0, 1, 3, 8])
def test_the_kernels_do_what_the_paper_defines(model, machine, start, threshold):
    chance, known = np.random.default_rng(0), evidence(model)
    stories = [chance.choice(["corn", "corn", "oil", "new"], n % 9).tolist() for n in range(60)]
    started = lee.starting_from(start, model)
    pairs = lee.decide(started, machine, threshold, texts(*map(" ".join, stories)))
    for (row, story), topic in product(enumerate(stories), range(2)):
        steps = [known[word][topic] if word in known else None for word in story]
        first = model.weights.prior[topic] * (start == "prior")
        expected = plain_machine(steps, first, machine, threshold)
        assert (pairs.yes[row, topic], pairs.words[row, topic]) == expected


def test_confidence_is_the_balance_of_evidence_or_falls_with_the_words(model):
    corn, oil = (abs(evidence(model)[word][1]) for word in ("corn", "oil"))
    story = texts("corn oil corn corn")
    totals = lee.decide(model, "accumulator", 3, story)
    assert totals.confidence[0, 1] == pytest.approx((oil - corn) / (oil + corn))
    assert lee.decide(model, "random_walk", 3, story).confidence[0, 1] == 1 / 2


def test_evidence_by_place_reads_each_text_to_its_end(model):
    stories, labels = texts("new " * 19 + "oil", ""), np.eye(2, dtype=bool)
    measured = lee.evidence_by_place(model, stories, labels)
    expected = pytest.approx([0] * 19 + [abs(evidence(model)["oil"][0])])
    assert measured == {"every_topic": expected, "own_topics": expected}


def test_the_list_runs_from_the_surest_yes_to_the_surest_no():
    yes, confidence = np.array([[0, 1, 0, 1]], bool), np.array([[0.9, 0.2, 0.1, 0.8]])
    pairs, labels = Pairs(yes, np.ones((1, 4)), confidence), np.array([[0, 0, 1, 1]], bool)
    assert lee.effort_and_reward(pairs, labels)["effort_for_all"] == 75
    outcomes = lee.confidence_by_outcome(pairs, labels)
    assert [it["confidence"] for it in outcomes.values()] == [0.8, 0.9, 0.1, 0.2]


def test_text_is_reduced_to_the_letters_a_to_z():
    reduced = lee.letters_only(example("rose 5.5pct, café", title="U.S."))
    assert reduced.message.body.split() == ["u", "s", "rose", "pct", "caf"]
