import numpy as np

from router.studies.dumais import fewer_positives, levels, word_lists
from router.studies.samples import Sample, Vocabulary, word_pairs
from tests.support.studies import example


def messages(*texts):
    return [example(body, title=title).message for title, body in texts]


def test_title_words_are_distinct_and_words_of_one_message_are_dropped():
    train = messages(("Corn", "corn once once"), ("corn", "Corn"))
    vocabulary = Vocabulary(train)
    counts = vocabulary.counts(messages(("corn", "corn corn corn once new")))
    spelled = vocabulary.spell(np.arange(len(vocabulary)), train)
    assert dict(zip(spelled, counts.toarray()[0], strict=True)) == {"corn (title)": 1, "corn": 3}
    assert sorted(levels(counts).data) == [1, 2]


def test_pairs_keep_their_order_and_stay_within_a_field():
    pairs = Vocabulary(messages(*[("bank", "prime rate")] * 2), word_pairs)
    assert len(pairs) == 1
    unseen = messages(("", "the prime rate"), ("", "rate prime"), ("", "rate"))
    assert pairs.counts(unseen).toarray().tolist() == [[1], [0], [0]]


def test_messages_without_words_give_an_empty_vocabulary():
    assert Vocabulary(messages(("", "!"))).counts(messages(("", "word"))).shape == (1, 0)


def test_thinning_keeps_every_negative():
    positive = np.arange(10) < 6
    kept = fewer_positives(positive, 2, np.random.default_rng(0))
    assert positive[kept].tolist() == [True] * 2 + [False] * 4


def test_word_lists_drop_function_words_and_then_numbers():
    train = messages(*[("The 1987 interest", "of 3rd rates")] * 2)
    vocabulary = Vocabulary(train)
    spellings = np.array(vocabulary.spell(np.arange(len(vocabulary)), train))
    sample = Sample(vocabulary.counts(train), np.ones((2, 1), bool))
    kept = {
        name: set(spellings[sample.only(words).counts.indices])
        for name, words in word_lists(spellings).items()
    }
    assert kept["letters"] == {"interest (title)", "rates"}
    assert kept["content"] - kept["letters"] == {"1987 (title)", "3rd"}
    assert kept["all"] - kept["content"] == {"the (title)", "of"}
