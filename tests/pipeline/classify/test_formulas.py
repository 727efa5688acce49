"""The kernels against a plain NumPy statement of each formula."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.config.settings import Settings
from router.message import Message
from router.pipeline.classify import batch
from router.pipeline.classify.classifier import Classifier
from router.pipeline.classify.compiled_model import compile_model
from router.pipeline.classify.texts import pack
from router.pipeline.classify.words import words
from tests.support.models import decide, model_from, topics_of

KNOWN = 12
SPELLINGS = [f"w{number}" for number in range(KNOWN)]
texts = st.lists(st.integers(0, KNOWN + 1), min_size=1, max_size=60)
seeds = st.integers(0, 10_000)
widths = st.sampled_from([1, 2, 3, 9, 41])
machines = st.sampled_from(["accumulator", "random_walk"])
levels = st.sampled_from([0, 0.5, 2, 5])


def quarters(seed, *shape):
    """Sums of these are exact in float32. Most are negative, as real evidence is."""
    return np.random.default_rng(seed).integers(-8, 5, shape) / 4


def spelled(text):
    return " ".join(f"w{number}" for number in text)


def totals(steps, start=0):
    for_ = np.maximum(start, 0) + np.maximum(steps, 0).cumsum(0)
    return for_, np.maximum(-start, 0) + np.maximum(-steps, 0).cumsum(0)


def verdicts(for_, against, walk, machine, accept, reject, confidence=0):
    yes, no = (walk >= accept, -walk >= reject)
    if machine == "accumulator":
        yes, no = (for_ >= accept, against >= reject)
    if confidence:
        yes = yes & (for_ - against >= confidence * (for_ + against))
        no = no & (against - for_ >= confidence * (for_ + against))
    return np.where(yes & no, np.where(walk > 0, 1, -1), yes * 1 - no)


@given(
    texts, seeds, widths, machines, levels, levels, st.sampled_from([0, 0.25]), st.integers(0, 9)
)
def test_learned_machines_halt_at_the_first_word_with_every_verdict_in_and_one_yes(
    text, seed, width, machine, accept, reject, confidence, least
):
    evidence, start = quarters(seed, KNOWN, width), quarters(seed + 1, width)
    fresh = np.array([word < KNOWN and word not in text[:at] for at, word in enumerate(text)])
    for_, against = totals(evidence[np.minimum(text, KNOWN - 1)] * fresh[:, None], start)
    said = verdicts(for_, against, for_ - against, machine, accept, reject, confidence)
    count = np.arange(1, len(text) + 1)
    may_halt = (count >= least) & (count <= 40) & (fresh.cumsum() > 0)
    halts = np.flatnonzero(may_halt & (said != 0).all(1) & (said > 0).any(1))

    skim = {"machine": machine, "accept": accept, "reject": reject, "min_confidence": confidence}
    model = model_from(SPELLINGS, evidence, evidence, start=start)
    decision = decide(model, spelled(text), skim=skim | {"min_words": least, "max_words": 40})

    if not len(halts):
        assert (decision.decided_by, decision.words_read) == ("svm", len(text))
        return
    at = halts[0]
    assert (decision.decided_by, decision.words_read) == (machine, at + 1)
    expected = (for_ - against)[at] / np.maximum((for_ + against)[at], 1e-9)
    assert {it.topic: it.confidence for it in decision.topics} == pytest.approx(
        {f"t{topic}": expected[topic] for topic in np.flatnonzero(said[at] > 0)}, abs=1e-4
    )


@given(texts, seeds, widths, machines, levels)
def test_the_papers_machines_count_repeats_and_never_revise(text, seed, width, machine, level):
    evidence, prior = quarters(seed, KNOWN, width), quarters(seed + 1, width)
    known = np.array(text) < KNOWN
    for_, against = totals(evidence[np.minimum(text, KNOWN - 1)] * known[:, None])
    walk = for_ - against + prior * (machine == "random_walk")
    said = verdicts(for_, against, walk, machine, level, level) * (known.cumsum() > 0)[:, None]
    crossed = (said != 0).any(0)
    at = np.where(crossed, (said != 0).argmax(0), len(text) - 1)
    yes = np.where(crossed, said[at, range(width)] > 0, walk[-1] > 0) & known.any()

    skim = {"machine": machine, "accept": level, "reject": level, "min_confidence": 0}
    decision = decide(
        model_from(SPELLINGS, evidence, evidence, final=True, prior=prior),
        spelled(text),
        skim=skim | {"min_words": 1, "max_words": None},
        fallback={"scorer": "forced_choice"},
    )

    assert decision.words_read == at.max() + 1
    assert set(topics_of(decision)) == {f"t{topic}" for topic in np.flatnonzero(yes)}
    assert decision.decided_by == (machine if crossed.all() and yes.any() else "forced_choice")


@given(texts, texts, seeds, widths, st.sampled_from([0, 5, 100]))
def test_svm_scores_are_the_same_however_much_was_skimmed(title, body, seed, width, skimmed):
    weights, bias = quarters(seed, KNOWN, width), quarters(seed + 1, width)
    model = model_from(SPELLINGS, weights, weights, bias=bias)
    times = np.r_[[4] * len(title), np.where(np.arange(len(body)) < 30, 2, 1)]
    counts = np.bincount(title + body, times, KNOWN + 2)[:KNOWN]
    vector = (counts > 0) * (1 + np.log(np.maximum(counts, 1))) * model.weighting.terms
    unknown = sum(word >= KNOWN for word in title + body)
    expected = bias + vector @ weights / np.sqrt(vector @ vector + 1.5 * unknown)

    plan = compile_model(model, Settings.model_validate({"skim": {"max_words": skimmed}}))
    scratch = batch.make_scratch(plan)
    batch.run(plan, pack([Message("", spelled(title), spelled(body))]), scratch)

    assert scratch.scores[:width] == pytest.approx(expected, abs=1e-4)
    assert not scratch.bag.counts.any()


SHORT_AND_LONG = ["a", "seven77", "eight888", "f" * 15, "s" * 16, "http", "café", "中"]
GAPS = [" ", ", ", "-" * 31, " " * 63, "\n" * 70, " “", " www.example.org/w1?a "]


@given(st.lists(st.tuples(st.sampled_from(SHORT_AND_LONG), st.sampled_from(GAPS)), min_size=1))
def test_runs_of_words_hold_what_single_tokens_do(pieces):
    message = Message("", body="".join(word + gap for word, gap in pieces * 3))
    weights = np.eye(len(SHORT_AND_LONG))
    model = model_from(SHORT_AND_LONG, weights, weights)
    plan = compile_model(model, Settings.model_validate({"skim": {"max_words": 0}}))
    plan, scratch = plan._replace(own_words_first=False), batch.make_scratch(plan)
    found = batch.run(plan, pack([message]), scratch)

    expected = words(message)
    assert found.words_read[0] == len(expected)
    assert found.words_unknown[0] == sum(
        it not in (*SHORT_AND_LONG, "example.org") for it in expected
    )
    assert (scratch.scores > 0).tolist() == [it in expected for it in SHORT_AND_LONG]


@pytest.mark.slow
@given(st.lists(texts, max_size=8), seeds)
def test_a_batch_decides_each_message_as_it_would_alone(many, seed):
    model = model_from(SPELLINGS, quarters(seed, KNOWN, 3), quarters(seed + 1, KNOWN, 3))
    keys = {"skim": {"accept": 1, "reject": 1}}
    classifier = Classifier(model, Settings.model_validate(keys))
    together, _ = classifier.classify([Message("id", body=spelled(text)) for text in many])
    assert together == [decide(model, spelled(text), **keys) for text in many]
