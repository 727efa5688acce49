import numpy as np
import pytest

from router.message import Message
from router.model import store
from router.training.learn.usefulness import Scorer, _cover, _neighbours, most_useful
from tests.support.toy import story

pytestmark = pytest.mark.slow


def test_the_lazy_choice_equals_the_plain_one():
    chance = np.random.default_rng(0)
    points = chance.normal(size=(150, 8)).astype(np.float32)
    neighbours, likeness = _neighbours(points / np.linalg.norm(points, axis=1, keepdims=True))
    doubts, table = chance.random(150, np.float32), np.zeros((150, 150))
    np.put_along_axis(table, neighbours, likeness, 1)
    taken = [3, 4]
    for _ in range(20):
        taken.append(int((np.maximum(table - table[taken].max(0), 0) @ doubts).argmax()))
    assert _cover(neighbours, likeness, doubts, [3, 4], 20) == taken[2:]


def test_a_group_that_the_model_does_not_know_comes_first_until_it_is_answered(toy_model):
    scorer, chance = Scorer(store.load(toy_model)), np.random.default_rng(0)
    words = "tomato seedling compost garden prune bean lettuce harvest soil".split()
    messages = [Message(**story(it, n)) for it in ("sport", "billing") for n in range(40)]
    messages += [Message(f"g{n}", body=" ".join(chance.choice(words, 12))) for n in range(5)]
    (first,) = most_useful(messages, scorer, (), 1)
    assert first >= 80
    assert most_useful(messages, scorer, [first], 1)[0] < 80


@pytest.mark.parametrize("bodies", [[], ["!"], ["?", "!"], ["goal"], ["goal", "rain", "?"]])
def test_a_few_messages_or_wordless_ones_are_all_offered(toy_model, bodies):
    messages = [Message(str(n), body=body) for n, body in enumerate(bodies)]
    chosen = most_useful(messages, Scorer(store.load(toy_model)), (), 10)
    assert sorted(chosen) == list(range(len(bodies)))
