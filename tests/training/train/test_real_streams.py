"""Streams that are unlike the examples or the descriptions, on the corpora's training splits."""

import random
from dataclasses import replace
from statistics import mean

import pytest
from msgspec import structs

from benchmarks import corpora, streams, wrapping
from router.config.settings import Settings
from router.corrections.correction import Correction
from router.message import Message
from router.pipeline.classify.classifier import Classifier
from router.training.evaluate import measure
from router.training.learn.retrainer import Retrainer
from router.training.learn.usefulness import Scorer, most_useful
from router.training.start.sources import hints_for
from router.training.start.topics_file import read_topics
from router.training.train.trainer import train
from tests.support.needs import shared

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def posts():
    shared("corpora/20news-bydate.tar.gz")
    return corpora.examples(random.Random(5).sample(corpora.newsgroups().train, 4000))


@pytest.fixture(scope="module")
def five():
    return dict(sorted(read_topics(shared("topics/20news.yaml")).items())[1::4])


def only(examples, topics):
    return [replace(it, topics=tuple({*it.topics} & {*topics})) for it in examples]


def decided(model, examples):
    return Classifier(model, Settings()).classify([it.message for it in examples])[0]


def quality(model, examples):
    return measure(decided(model, examples), [it.topics for it in examples], 0)


def shortened(examples):
    return [replace(it, message=wrapping.short(it.message, 40)) for it in examples]


def test_a_pool_that_is_written_unlike_the_examples_still_helps(posts, five):
    examples = [it for it in only(posts[:1600], five) if it.topics]
    examples, stream = shortened(examples), streams.as_tickets(only(posts[1600:], five))
    pool, test = stream[:1500], stream[1500:]
    alone, pooled = (train(examples, hints_for(examples, pool=it)).model for it in ([], pool))
    assert quality(pooled, test).micro_f1 > quality(alone, test).micro_f1


def test_headlines_are_filed_by_a_model_of_whole_stories():
    shared("corpora/reuters21578.tar.gz")
    stories = only(corpora.examples(corpora.reuters_r90().train[:4000]), ("acq", "crude", "trade"))
    examples = [it for it in stories[:1500] if it.topics]
    stream = [replace(it, message=Message("", it.message.title)) for it in stories[1500:]]
    pool, test = stream[:1500], stream[1500:]
    alone, pooled = (train(examples, hints_for(examples, pool=it)).model for it in ([], pool))
    assert quality(pooled, test).micro_f1 > quality(alone, test).micro_f1 + 0.05


def test_copies_in_the_pool_count_once(posts, five):
    examples = [it for it in only(posts[:1000], five) if it.topics]
    once, often = (
        train(examples, hints_for(examples, pool=posts[1000:1020] * times)).model
        for times in (1, 10)
    )
    assert once.manifest == often.manifest


def test_later_mail_in_the_pool_is_not_learned_as_off_topic():
    shared("corpora/enron-folders.tar.gz")
    mails = corpora.examples(corpora.enron("farmer-d").train)
    filed, later = mails[: len(mails) // 2], mails[len(mails) // 2 :]
    alone, pooled = (train(filed, hints_for(filed, pool=it)).model for it in ([], later + filed))
    assert quality(pooled, later).micro_f1 > quality(alone, later).micro_f1 - 0.02


def test_an_inbox_is_filed_no_more_boldly_for_having_been_the_pool():
    shared("corpora/enron-folders.tar.gz")
    mails = corpora.examples(corpora.enron("beck-s").train)
    filed, later = mails[:1000], mails[1000:]
    strangers = corpora.examples(corpora.enron("lokay-m").train[:140])
    alone, pooled = (
        sum(
            each.probability > 0.8
            for it in decided(train(filed, hints_for(filed, pool=pool)).model, later)
            for each in it.topics
        )
        for pool in ([], later + strangers + filed)
    )
    assert pooled < 1.25 * alone


def test_another_language_is_not_filed_for_the_few_words_that_are_known(posts, five):
    own = shortened([it for it in only(posts, five) if it.topics])
    model = train(own[:400], hints_for(own[:400], pool=own[400:])).model
    unguarded = replace(model, manifest=structs.replace(model.manifest, usual_unknown=1.0))
    foreign = streams.nonsense()["German, French and Spanish"]
    with_guard, without = (
        mean(bool(each.topics) for each in Classifier(it, Settings()).classify(foreign)[0])
        for it in (model, unguarded)
    )
    assert with_guard < min(without / 2, 0.1)


def test_a_catch_all_folder_is_trusted_less_than_the_others(posts, five):
    chance, examples = random.Random(0), [it for it in only(posts, five) if it.topics]
    sloppy, *others = sorted(five)
    examples = [
        replace(it, topics=(chance.choice(others),))
        if it.topics == (sloppy,) and chance.random() < 0.4
        else it
        for it in examples
    ]
    offsets = train(examples).model.manifest.offsets
    assert offsets[sloppy] < min(0, *(offsets[it] for it in others)) - 0.2


@pytest.fixture(scope="module")
def described(posts, five):
    return Retrainer([], hints=hints_for([], five, posts[:3000]))


def test_a_described_topic_is_found_beside_others_that_have_all_the_examples(posts, five):
    topic = "rec.sport.baseball"
    others, test = [it for it in posts[:3000] if topic not in it.topics], posts[3000:]
    model = train(others, hints_for(others, {topic: five[topic]})).model
    assert quality(model, test).topics[topic].recall > 0.4


def test_descriptions_with_close_neighbours_are_not_far_too_sure(described, posts, five):
    test = only(posts[3000:], five)
    stated = mean(
        it.probability for each in decided(described.base.model, test) for it in each.topics
    )
    assert stated - quality(described.base.model, test).precision < 0.2


def test_fifty_reviews_sort_a_topic_from_its_neighbours(described, posts, five):
    pool, test = only(posts[:3000], five), only(posts[3000:], five)
    queue = most_useful([it.message for it in pool], Scorer(described.base.model), (), 50)
    taught = described.teach(
        [Correction(pool[at].message, pool[at].topics) for at in queue], Settings()
    )
    before, after = (quality(it.model, test).micro_f1 for it in (described.base, taught))
    assert after > before + 0.08


def test_answers_that_all_say_none_leave_the_topics_alone(described, posts, five):
    strangers = [it for it in only(posts[:3000], five) if not it.topics][:50]
    test, advised = only(posts[3000:], five), described.advised(strangers)
    assert (
        quality(advised.base.model, test).recall > 0.8 * quality(described.base.model, test).recall
    )
