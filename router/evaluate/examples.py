"""A model's quality on labelled messages."""

from collections.abc import Sequence

from router.classify.words import word_counts
from router.datasets.example import Example
from router.decider import Decider
from router.evaluate.quality import measure
from router.modelfile.model import Quality


def evaluate(decider: Decider, examples: Sequence[Example]) -> Quality:
    messages = [example.message for example in examples]
    decisions, _ = decider.classifier.classify(messages)
    words = int(word_counts(messages, decider.classifier.model.characters).sum())
    return measure(decisions, [example.topics for example in examples], words)
