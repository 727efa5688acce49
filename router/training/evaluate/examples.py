"""A model's quality on labelled messages."""

from collections.abc import Sequence

from router.model.contents import Quality
from router.pipeline.classify.words import word_counts
from router.pipeline.decider import Decider
from router.training.datasets.example import Example
from router.training.evaluate.quality import measure


def evaluate(decider: Decider, examples: Sequence[Example]) -> Quality:
    messages = [example.message for example in examples]
    decisions, _ = decider.classifier.classify(messages)
    words = int(word_counts(messages, decider.classifier.model.characters).sum())
    return measure(decisions, [example.topics for example in examples], words)
