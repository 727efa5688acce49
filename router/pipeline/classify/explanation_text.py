"""An explanation in sentences and runs of text, shared by the terminal and the page."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from router.kernels.utf8 import Span
from router.pipeline.classify.explanation import Explanation, Standing, Word

_UNREAD_WORDS = 60  # shown after the last word that was read
_READ_WORDS = 2000


class Run(NamedTuple):
    text: str
    word: Word | None  # None for what lies between words
    read: bool
    halts: bool = False  # skimming stopped after it


def fields(explanation: Explanation) -> Iterator[tuple[str, list[Run]]]:
    read, skimmed = explanation.decision.words_read, explanation.words_skimmed
    shown = explanation.words[: min(read, max(_READ_WORDS, skimmed)) + _UNREAD_WORDS]

    def heading(word: Word) -> str:
        return "counts for less" if lies_in(word.start, explanation.asides) else word.field

    for field, numbered in groupby(enumerate(shown), lambda pair: heading(pair[1])):
        runs: list[Run] = []
        for number, word in numbered:
            if runs and (last := runs[-1].word):
                between = explanation.text[last.stop : word.start]
                runs.append(Run(_spaced(between), None, number < read))
            text = explanation.text[word.start : word.stop]
            runs.append(Run(text, word, number < read, number == skimmed - 1))
        if number == len(shown) - 1 and (left := len(explanation.words) - len(shown)):
            runs.append(Run(f" … and {left:,} more words", None, False))
        yield field, runs
    for start, stop in explanation.ignored:
        passage = " ".join(explanation.text[start:stop].split())
        yield "recurs, so not read", [Run(passage, None, False)]


def lies_in(at: int, spans: list[Span]) -> bool:
    return any(start <= at < stop for start, stop in spans)


def strength(word: Word, explanation: Explanation) -> float:
    """From -1 to 1, against the message's strongest word."""
    skimmed = explanation.words[: explanation.words_skimmed]
    return word.evidence and word.evidence / max(abs(it.evidence) for it in skimmed)


def headline(explanation: Explanation) -> str:
    decision = explanation.decision
    if not decision.topics:
        return f"Unrouted. The nearest topic was {explanation.leader.topic}."
    topics = ", ".join(f"{it.topic} (probability {it.probability:.2f})" for it in decision.topics)
    return f"Routed to {topics}, with priority {decision.priority:.2f} ({decision.band})."


def sentences(explanation: Explanation) -> Iterator[str]:
    decision, total = explanation.decision, len(explanation.words)
    stopped = f"word {explanation.words_skimmed:,} of {total:,}"
    if decision.rule:
        yield f"The rule {decision.rule} applied. What follows is the model's own view."
    if explanation.leader.svm_score is not None:
        yield f"The machines had not halted by {stopped}, so the SVM read everything."
    elif decision.decided_by == "forced_choice":
        yield f"The machines had not halted by {stopped}, so the choice was forced."
    else:
        yield f"Reading stopped at {stopped}."
    yield _standing(explanation.leader)
    if explanation.runner_up:
        yield "Runner-up " + _standing(explanation.runner_up)
    if explanation.svm_words:
        strongest = ", ".join(f"{it.word} {it.score:+.2f}" for it in explanation.svm_words)
        yield f"The SVM's strongest words: {strongest}"


def _standing(it: Standing) -> str:
    if it.machine == "random_walk":
        walk = it.for_ - it.against + it.prior
        line = f"walk {walk:+.1f} (accepts at {it.accept:g}, rejects at -{it.reject:g})"
    else:
        line = f"for {it.for_:.1f} (accepts at {it.accept:g}), against {it.against:.1f}"
    line += f", confidence {it.confidence:.2f}"
    if it.min_confidence and it.confidence > 0:
        line += f" (needs {it.min_confidence:g})"
    if it.svm_score is not None:
        line += f"; SVM score {it.svm_score:+.2f} (passes above {it.svm_threshold:+.2f})"
    return f"{it.topic}: {line}"


def _spaced(between: str) -> str:
    """A line break becomes a space, and a long rule of dashes a short one."""
    if any(map(str.isalnum, between)):  # words that are shown elsewhere
        return " … "
    return " ".join(f"|{between}|".split())[1:-1][:12]
