"""Whether a new model is clearly worse than the one that it would replace, or the best so far.

The old model has seen the training data, so it would win any contest on it. What is compared
is each model's quality on held-out folds, which its manifest records.
"""

import math
from collections.abc import Callable

from msgspec import structs

from router.config.settings import Settings
from router.model.contents import Quality, StoredModel
from router.pipeline.classify.classifier import Classifier
from router.training.datasets.example import Example
from router.training.evaluate import measure
from router.training.learn.retrainer import Taught

Renaming = Callable[[str], str | None]  # what a topic of the old model is called in the new

TOLERANCE = 0.05  # of micro-F1
_STANDARD_ERRORS = 2.0


def judge(
    new: Taught, old: StoredModel, base: StoredModel, renamed: Renaming, best_lead: float | None
) -> tuple[str | None, float]:
    """Why the new model is clearly worse, if it is, and the lead that later ones must keep."""
    if best_lead is None:
        best_lead = 0.0 if _has_fewer_topics_now(old, renamed) else _lead_over(old, base)
    objection = _against_last(new, old, renamed) or _against_best(new.model, base, best_lead)
    lead = _lead_over(new.model, base)
    # A loss that the user has accepted is the level to keep from then on.
    return objection, lead if objection else max(lead, best_lead)


def _against_last(new: Taught, old: StoredModel, renamed: Renaming) -> str | None:
    before, after = old.manifest.held_out, new.model.manifest.held_out
    # Scores over other topics cannot be compared: retiring an easy topic lowers them.
    if before is None or _has_fewer_topics_now(old, renamed):
        return None
    if lost := _lost_topics(before, new.model, renamed):
        return f"it has no example of {', '.join(lost)}"
    if after is None:
        return "it has too few messages to hold any out"
    if not _is_clearly_under(after, before):
        return None
    # New data may just be harder. If so, the old model does no better on the same messages.
    has_grown = after.messages > before.messages
    if has_grown and not _is_clearly_under(after, _quality(old, new.held_out)):
        return None
    return _complaint(after, "old", before)


def _against_best(new: StoredModel, base: StoredModel, best_lead: float) -> str | None:
    """So that small losses cannot add up. `base` is the model of the data alone."""
    after, plain = new.manifest.held_out, base.manifest.held_out
    if after is None or plain is None:
        return None
    best = structs.replace(plain, micro_f1=min(max(plain.micro_f1 + best_lead, 0.0), 1.0))
    return _complaint(after, "best earlier", best) if _is_clearly_under(after, best) else None


def _complaint(new: Quality, rival: str, theirs: Quality) -> str:
    return (
        f"its micro-F1 on {new.messages:,} held-out messages is {new.micro_f1:.3f}, "
        f"and the {rival} one's was {theirs.micro_f1:.3f}"
    )


def _lead_over(model: StoredModel, base: StoredModel) -> float:
    """In micro-F1, over the model of the data alone. It is 0 where the two cannot be compared."""
    ours, plain = model.manifest.held_out, base.manifest.held_out
    if ours is None or plain is None or ours.messages != plain.messages:
        return 0.0
    return ours.micro_f1 - plain.micro_f1


def _has_fewer_topics_now(model: StoredModel, renamed: Renaming) -> bool:
    """Whether some of its topics have since been merged or retired."""
    return len({renamed(topic) for topic in model.topics} - {None}) < len(model.topics)


def _quality(model: StoredModel, examples: list[Example]) -> Quality:
    decisions, _ = Classifier(model, Settings()).classify([it.message for it in examples])
    return measure(decisions, [it.topics for it in examples], words=0)


def _is_clearly_under(one: Quality, other: Quality) -> bool:
    variance = sum(it.micro_f1 * (1 - it.micro_f1) / it.messages for it in (one, other))
    return other.micro_f1 - one.micro_f1 > max(TOLERANCE, _STANDARD_ERRORS * math.sqrt(variance))


def _lost_topics(before: Quality, new: StoredModel, renamed: Renaming) -> list[str]:
    """Data that lacks whole topics can score well on the rest."""
    kept = {name for name, size in zip(new.topics, new.manifest.examples, strict=True) if size}
    lost = {
        name: it.examples
        for name, it in before.topics.items()
        if name not in kept and renamed(name) not in (None, *kept)
    }
    return sorted(lost) if sum(lost.values()) > TOLERANCE * before.messages else []
