import json
import random
from dataclasses import replace

import numpy as np
import pytest

from router.cli.show.trials import show_comparison
from router.errors import RouterError
from router.studies.compare import choose, compare, contenders, fair_order, outlook
from router.studies.published import TITLES
from tests.support.commands import router
from tests.support.studies import example, toy
from tests.support.toy import write_training_data


def several_topics(first):
    single = toy(20, first)
    pairs = zip(single[::2], single[1::2], strict=True)
    both = [example(f"{a.message.body} {b.message.body}", *a.topics, *b.topics) for a, b in pairs]
    return single + both


def one_topic_and_none(first):
    return [it if it.topics == ("sport",) else replace(it, topics=()) for it in toy(20, first)]


def chinese(first):
    chance = random.Random(first)
    words = {"体育": ["足球", "比赛", "冠军"], "财经": ["股票", "银行", "利率"]}
    return [example("".join(chance.choices(words[it], k=8)), it) for it in list(words) * 30]


def spy(seen):
    def contender(examples):
        return lambda messages: seen.append((examples, messages)) or [[] for _ in messages]

    return contender


@pytest.mark.slow
@pytest.mark.parametrize("data", [several_topics, one_topic_and_none, chinese])
@pytest.mark.parametrize("name", TITLES)
def test_every_contender_gives_topics_the_way_the_data_has_them(name, data):
    unseen = data(100)
    given = contenders()[name](data(0))([it.message for it in unseen])
    right = [set(topics) == set(it.topics) for topics, it in zip(given, unseen, strict=True)]
    # Lee's evidence takes a word of one topic to speak against the other, even where both are.
    assert np.mean(right) > (0.6 if name in ("random_walk", "accumulator") else 0.75)


def test_dated_messages_are_held_out_from_the_end_and_never_trained_on():
    examples = [example(f"text {n}", "ab"[n % 2], time=n) for n in range(80)]
    seen = []
    compare(examples, {"spy": spy(seen)})
    assert len(seen) == 16
    for train, test in seen:
        assert max(it.time for it in train) < min(int(it.body.split()[1]) for it in test)


def test_only_the_first_contender_goes_past_the_limit():
    examples = [example(f"text {n}", "ab"[n % 2]) for n in range(1600)]
    found = compare(examples, {"first": spy([]), "second": spy([])}, limit=80)
    assert [point.examples for point in found.curves["first"]] == [10, 20, 40, 80, 600, 1200]
    assert [point.examples for point in found.curves["second"]] == [10, 20, 40, 80]


def test_a_small_sample_still_has_every_topic():
    examples = [example("", "big")] * 100 + [example("", "small")]
    assert {examples[at].topics for at in fair_order(examples)[:2]} == {("big",), ("small",)}


@pytest.mark.parametrize(
    ("at_least_one", "at_most_one", "expected"),
    [
        (False, False, [[1, 1], [0, 0]]),
        (True, False, [[1, 1], [1, 0]]),
        (False, True, [[0, 1], [0, 0]]),
        (True, True, [[0, 1], [1, 0]]),
    ],
)
def test_choosing_topics(at_least_one, at_most_one, expected):
    scores = np.array([[1.0, 2], [-1, -2]])
    given = choose(scores, 0.0, at_least_one=at_least_one, at_most_one=at_most_one)
    assert given.astype(int).tolist() == expected


@pytest.mark.parametrize(
    ("size", "before", "after", "answer"),
    [(1000, 700, 800, "yes"), (1000, 900, 902, "little"), (40, 30, 31, "unclear")],
)
def test_the_outlook_weighs_the_gain_against_its_doubt(size, before, after, answer):
    def right(count):
        return np.column_stack([np.arange(size) < count, np.arange(size) >= count])

    found = outlook(right(before), right(after), right(size))
    assert (found.answer, found.gain) == (answer, pytest.approx((after - before) / size))


@pytest.mark.parametrize("topics", [["a"], ["a"] * 9, ["a", "b"]])
def test_data_with_nothing_to_tell_apart_is_refused(topics):
    with pytest.raises(RouterError, match="nothing is left to tell apart"):
        compare([example(f"text {n}", it) for n, it in enumerate(topics)], contenders())


@pytest.mark.slow
def test_a_method_that_cannot_learn_is_named_and_the_rest_are_shown(capsys):
    examples = [example(f"word{n}", "ab"[n % 2]) for n in range(6)]
    show_comparison(compare(examples, {name: contenders()[name] for name in ("router", "svm")}))
    shown = capsys.readouterr().out
    assert "Too little to learn from: SVM." in shown
    assert "Would more examples help?" in shown


@pytest.mark.slow
def test_the_command_measures_every_method(tmp_path):
    data = write_training_data(tmp_path / "toy.jsonl", each=400)
    found = json.loads(router("compare", data, "--max-examples", 120, "--json").stdout)
    assert set(found["curves"]) == set(TITLES)
    assert (found["held_out"], found["folds"]) == (300, 1)
    for curve in found["curves"].values():
        assert curve[-1]["micro_f1"] > 0.7
        assert min(curve[-1]["training_seconds"], curve[-1]["messages_a_second"]) > 0
