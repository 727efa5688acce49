import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.cli.show.explained import page
from router.config.settings import Settings
from router.message import Message
from router.model.store import load
from router.pipeline.classify.classifier import Classifier
from router.pipeline.classify.explanation import explain
from tests.support.toy import FILLER, WORDS

VOCABULARY = [*" ".join(WORDS.values()).split(), *FILLER.split(), "zèbre", "股市"]


@pytest.fixture(scope="module")
def classifier(toy_model):
    return Classifier(load(toy_model), Settings())


@given(st.lists(st.sampled_from(VOCABULARY), max_size=40))
def test_the_evidence_adds_up_to_the_decision(classifier, chosen):
    message = Message("id", " ".join(chosen[:3]), " ".join(chosen[3:]))
    found = explain(classifier, message)
    leader, (start_for, start_against) = found.leader, found.walk[0]

    assert [found.decision] == classifier.classify([message])[0]
    total = start_for - start_against + sum(word.evidence for word in found.words)
    assert total == pytest.approx(leader.for_ - leader.against, abs=0.01)
    assert [found.text[it.start : it.stop] for it in found.words] == [it.word for it in found.words]
    if found.decision.topics:
        best = found.decision.topics[0]
        assert (leader.topic, leader.confidence) == (
            best.topic,
            pytest.approx(best.confidence, abs=2e-4),
        )


def test_the_svms_words_add_up_to_its_score(classifier):
    found = explain(classifier, Message("id", body="invoice refund storm"))
    assert found.decision.decided_by == "svm"
    assert {it.word: it.score > 0 for it in found.svm_words} == {
        "invoice": True,
        "refund": True,
        "storm": False,
    }
    assert sum(it.score for it in found.svm_words) - 1 == pytest.approx(
        found.leader.svm_score, abs=1e-3
    )


def test_markup_in_a_message_stays_text_on_the_page(classifier):
    message = Message("id", "invoice <script>x</script> \x1b[2J due")
    html = page([(message, explain(classifier, message))])
    assert "&lt;script" in html.replace("<span>", "")
    assert "<script" not in html
    assert "\x1b" not in html
    assert "<svg" in html
