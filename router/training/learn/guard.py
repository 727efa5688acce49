"""Whether a new model is clearly worse than the one that it would replace.

The old model has seen the training data, so it would win any contest on it. What is compared
is each model's quality on held-out folds, which its manifest records.
"""

import math

from router.config.settings import Settings
from router.model.contents import Quality, StoredModel
from router.pipeline.classify.classifier import Classifier
from router.training.datasets.example import Example
from router.training.evaluate.quality import measure
from router.training.learn.teacher import Taught

TOLERANCE = 0.05  # of micro-F1
_STANDARD_ERRORS = 2.0


def objection(new: Taught, old: StoredModel) -> str | None:
    before, after = old.manifest.held_out, new.model.manifest.held_out
    if before is None:
        return None
    if lost := _lost_topics(before, new.model):
        return f"it has no example of {', '.join(lost)}"
    if after is None:
        return "it has too few messages to hold any out"
    if not _is_clearly_under(after, before):
        return None
    # More data can be harder data. Then the old model, for all that it has seen, is no better.
    if after.messages > before.messages and not _is_clearly_under(
        after, _quality(old, new.held_out)
    ):
        return None
    return (
        f"its micro-F1 on {after.messages:,} held-out messages is {after.micro_f1:.3f}, "
        f"and the old one's was {before.micro_f1:.3f}"
    )


def _quality(model: StoredModel, examples: list[Example]) -> Quality:
    decisions, _ = Classifier(model, Settings()).classify([it.message for it in examples])
    return measure(decisions, [it.topics for it in examples], words=0)


def _is_clearly_under(one: Quality, other: Quality) -> bool:
    variance = sum(it.micro_f1 * (1 - it.micro_f1) / it.messages for it in (one, other))
    return other.micro_f1 - one.micro_f1 > max(TOLERANCE, _STANDARD_ERRORS * math.sqrt(variance))


def _lost_topics(before: Quality, new: StoredModel) -> list[str]:
    """Data that lacks whole topics can score well on the rest."""
    sizes = dict(zip(new.topics, new.manifest.examples, strict=True))
    lost = {name: it.examples for name, it in before.topics.items() if not sizes.get(name)}
    return sorted(lost) if sum(lost.values()) > TOLERANCE * before.messages else []
