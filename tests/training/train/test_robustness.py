"""No opening, sender, tag or larger topic decides against what a message says."""

import random

import pytest

from benchmarks import corpora, wrapped
from router.message import Message
from router.training.datasets.example import Example
from router.training.train.augmentation import with_dropout
from tests.support.needs import shared


def test_a_sender_is_left_out_of_half_of_their_examples_but_never_of_the_only_one():
    mails = [Message("", "Hello", sender=it, sender_name="Ann") for it in "aaaab"]
    left = with_dropout([Example(it, ("billing",)) for it in mails])
    assert [it.sender for it in left] == ["a", "", "a", "", "b"]
    assert [bool(it.sender_name) for it in left] == [True, False, True, False, True]


@pytest.mark.parametrize("form", ["[{}-{}] Re: sale", "Re: {}-{} sale", "Re: sale ({} #{})"])
def test_a_queues_tag_is_left_out_of_most_subjects_and_all_else_stays(form):
    chance = random.Random(0)
    examples = [
        Example(Message("", form.format(queue, chance.randrange(10**5))), (queue,))
        for queue in ("BIZ", "OPS", "HR")
        for _ in range(40)
    ]
    titles = [" ".join(it.title.split()) for it in with_dropout(examples)]
    assert titles.count("Re: sale") == 114


@pytest.mark.slow
def test_every_kind_of_wrapping_costs_little_on_real_news():
    shared("corpora/reuters21578.tar.gz")
    corpus = corpora.reuters_r90()
    desk = wrapped.desk(corpus.name, *map(corpora.examples, (corpus.train, corpus.test)))
    assert [it for it in wrapped.rows(desk) if it.met is False] == []
