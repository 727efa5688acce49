import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

import router
from tests.support.toy import WORDS, story


@pytest.fixture(scope="module")
def model(toy_model):
    return router.Model.load(toy_model)


def test_mail_json_and_text_are_told_apart(model):
    sample = story("sport")
    mail = f"Message-ID: <m@example.com>\nSubject: {sample['title']}\n\n{sample['body']}"
    decisions = model.classify_many(iter([mail, json.dumps(sample).encode(), sample["body"]]))
    assert [it.topics[0].topic for it in decisions] == ["sport"] * 3
    assert [it.id for it in decisions[:2]] == ["m@example.com", "sport-0"]


@given(st.lists(st.binary() | st.text(st.characters()) | st.none() | st.integers(), max_size=5))
def test_any_input_gives_a_decision_or_a_named_refusal(model, raws):
    decisions = model.classify_many(raws)
    assert len(decisions) == len(raws)
    for it in decisions:
        assert (it.status == "unreadable") == (it.error is not None) == (it.decided_by is None)
        assert it.id


def test_an_unreadable_message_keeps_its_place(model):
    raws = [story("sport")["body"], b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0", story("billing")["body"]]
    assert [it.status for it in model.classify_many(raws)] == ["routed", "unreadable", "routed"]


def test_a_configuration_changes_the_thresholds(toy_model, tmp_path):
    (config := tmp_path / "router.yaml").write_text("skim: {machine: random_walk}")
    decision = router.Model.load(str(toy_model), config=str(config)).classify(
        story("sport")["body"]
    )
    assert decision.decided_by == "random_walk"


def test_threads_can_share_a_model(model):
    raws = [story(topic, n)["body"] for topic in WORDS for n in range(400)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.classify_many, [raws] * 8)) == [model.classify_many(raws)] * 8


def test_one_message_is_not_taken_for_many(model):
    with pytest.raises(TypeError, match="use classify"):
        model.classify_many("rain")


def test_split_leaves_a_plain_message_whole():
    assert router.split(b"rain") == [b"rain"]
