"""Accuracy, priority and calibration on the test splits."""

from collections.abc import Iterator, Sequence
from statistics import mean
from typing import NamedTuple

from benchmarks import corpora
from benchmarks.corpora import Corpus, examples
from benchmarks.figures import IMAGES, SCORE, SHARE, Figure, at_least, at_most
from benchmarks.models import ALWAYS_ANSWER, DEFAULTS, decider, fasttext
from benchmarks.peers import ScikitLearn, text_of
from router.cli.show.trials import draw_tradeoff
from router.decision import Assignment, Decision
from router.model.contents import Quality
from router.training.datasets.example import Example
from router.training.evaluate import evaluate, measure
from router.training.train.held_out import SVM_ALONE
from router.training.train.levels import BUDGET
from router.training.train.tradeoff import explore
from router.training.train.trainer import train


class Scores(NamedTuple):
    router: Quality
    default: Quality
    svm: Quality
    scikit: Quality


def figures() -> Iterator[Figure]:
    reuters, news = _scores(corpora.reuters_r90()), _scores(corpora.newsgroups())
    boxes = [_scores(corpora.enron(name)) for name in corpora.MAILBOXES]
    test = examples(corpora.reuters_r90().test)
    fast = _of_peer(fasttext().predict([it.message for it in test]), test)

    for name, key, target in ("micro-F1", "micro_f1", 0.885), ("macro-F1", "macro_f1", 0.555):
        peers = (
            f"scikit-learn {getattr(reuters.scikit, key):.4f}, fastText {getattr(fast, key):.4f}"
        )
        yield at_least(f"Reuters {name}", getattr(reuters.router, key), target, SCORE, peers)
    yield at_least("Reuters halted early", reuters.router.early_share, 0.7, SHARE)
    yield at_most("Reuters words read", reuters.router.words_share, 0.55, SHARE)
    peer = f"scikit-learn {news.scikit.accuracy:.4f}"
    yield at_least("20 Newsgroups accuracy", news.router.accuracy, 0.87, SCORE, peer)
    early = f"{news.router.early_share:.1%} halted early"
    yield at_most("20 Newsgroups words read", news.router.words_share, 0.35, SHARE, early)
    each = ", ".join(f"{it.router.accuracy:.3f}" for it in boxes)
    peer = f"scikit-learn {mean(it.scikit.accuracy for it in boxes):.4f}; by mailbox {each}"
    yield at_least("Enron accuracy", mean(it.router.accuracy for it in boxes), 0.67, SCORE, peer)
    chinese = evaluate(
        decider(corpora.headlines(), ALWAYS_ANSWER), examples(corpora.headlines().test)
    )
    yield at_least("Chinese headlines accuracy", chinese.accuracy, 0.85, SCORE)

    named = {"Reuters": [reuters], "20 Newsgroups": [news], "Enron": boxes}
    for name, group in named.items():
        alone = mean(it.svm.micro_f1 for it in group)
        loss = alone - mean(it.router.micro_f1 for it in group)
        yield at_most(
            f"{name} loss against the SVM alone", loss, 0.005, SCORE, f"alone {alone:.4f}"
        )
    yield at_least(
        "Reuters upper half by priority, right", reuters.router.upper_half_precision, 0.99, "{:.2%}"
    )
    for name, it in ("Reuters", reuters), ("20 Newsgroups", news):
        beside = f"{it.default.calibration_error:.4f} at the default"
        yield at_most(f"{name} calibration error", it.router.calibration_error, 0.03, SCORE, beside)
    for name, group in named.items():
        routed, right = (
            mean(getattr(it.default, key) for it in group) for key in ("coverage", "precision")
        )
        yield Figure(
            f"{name} at the default `min_probability`",
            f"{routed:.1%} routed",
            beside=f"precision {right:.1%}",
        )
    trained = train(examples(corpora.reuters_r90().train))
    found = explore(trained.unseen, trained.model.manifest, "accumulator", BUDGET)
    draw_tradeoff(found).savefig(IMAGES / "tradeoff.png", dpi=100)


def _scores(corpus: Corpus) -> Scores:
    test = examples(corpus.test)
    own = (evaluate(decider(corpus, it), test) for it in (ALWAYS_ANSWER, DEFAULTS, SVM_ALONE))
    peer = ScikitLearn(examples(corpus.train)).predict([text_of(it.message) for it in test])
    return Scores(*own, _of_peer(peer, test))


def _of_peer(answers: list[list[str]], test: Sequence[Example]) -> Quality:
    decisions = [
        Decision(
            "",
            "routed",
            [Assignment(it, 0, 0, 0) for it in topics],
            0,
            "low",
            "svm",
            None,
            None,
            0,
            "",
        )
        for topics in answers
    ]
    return measure(decisions, [it.topics for it in test], 0)
