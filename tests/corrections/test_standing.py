from dataclasses import replace

import pytest

from router.corrections.standing import Standing
from router.corrections.topic_changes import TopicChange
from tests.support.corrections import correction
from tests.support.toy import story


def moves(count, minutes_apart, topics, origin="imap"):
    times = (divmod(number * minutes_apart, 60) for number in range(count))
    return [
        replace(
            correction(story("sport", f"{topics}{n}"), *topics),
            origin=origin,
            at=f"2026-03-01T{h:02}:{m:02}Z",
        )
        for n, (h, m) in enumerate(times)
    ]


@pytest.mark.parametrize(
    ("corrections", "waiting"),
    [
        (moves(20, 0, []), 0),
        (moves(21, 0, []), 21),
        (moves(21, 10, []), 21),
        (moves(21, 20, []), 0),
        (moves(50, 0, ["new"]), 0),
        (moves(51, 0, ["new"]) + moves(40, 0, ["other"]), 51),
        (moves(200, 0, [], origin="command"), 0),
    ],
)
def test_which_moves_wait(corrections, waiting):
    assert len(Standing(corrections).waiting()) == waiting


def test_an_old_name_is_followed_in_any_letter_case():
    entries = [TopicChange("rename", "billing", "Money"), correction(story("sport"), "BILLING")]
    assert Standing(entries).corrections[0].topics == ("Money",)


def test_a_name_that_is_given_again_means_the_new_topic():
    first, second = (correction(story("sport", number), "a") for number in (1, 2))
    changes = TopicChange("rename", "a", "b"), TopicChange("rename", "c", "a")
    assert [it.topics for it in Standing([first, *changes, second]).corrections] == [("b",), ("a",)]


def said(yes, judged=None, **fields):
    return replace(correction(story("sport"), *yes), judged=judged and tuple(judged), **fields)


@pytest.mark.parametrize(
    ("entries", "topics", "judged"),
    [
        ([said("a", "a"), said("", "b")], "a", "ab"),
        ([said("a", "a"), said("b", "b"), said("", "a")], "b", "ab"),
        ([said("ab"), said("c", "ac")], "bc", None),
        ([said("a", "a"), said("b")], "b", None),
        ([said("a", "a"), TopicChange("rename", "a", "x"), said("", "b")], "x", "xb"),
        ([said("a", "ab"), TopicChange("retire", "a")], "", "b"),
    ],
)
def test_an_answer_for_some_topics_leaves_the_others(entries, topics, judged):
    standing = Standing(entries)
    (it,) = standing.corrections
    assert ({*it.topics}, it.judged and {*it.judged}) == ({*topics}, judged and {*judged})
    assert standing.with_copies == [it]
    assert standing.complete == ([] if judged else [it])


def test_each_further_answer_on_a_message_is_new_to_learn():
    entries = [said("", "a"), said("", "b"), said("b", "b")]
    assert len({Standing(entries[:end]).corrections[0].mark for end in (1, 2, 3)}) == 3


@pytest.mark.parametrize(
    ("own", "agreement"),
    [(said("a"), (1, 1)), (said("b"), (0, 1)), (said("", "b"), (1, 1)), (said("c", "c"), (0, 0))],
)
def test_agreement_with_a_teacher_counts_the_topics_that_both_judged(own, agreement):
    standing = Standing([own, said("a", "ab", question=("?",))])
    assert (standing.agreement(), standing.corrections) == (agreement, [own])
