"""A model's quality on labelled messages, and the words that speak most for each topic."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from router.decision import Decision
from router.kernels.arrays import Doubles, Flags
from router.model.contents import Quality, StoredModel, TopicQuality
from router.pipeline.classify.words import word_counts
from router.pipeline.decider import Decider
from router.training.datasets.example import Example


def strongest_words(model: StoredModel, count: int = 8) -> list[list[str]]:
    """By the SVM's weight, which one odd message cannot make large as it can a word's evidence."""
    spellings, found = model.spellings(), []
    for topic in range(len(model.topics)):
        weights = model.weights.svm_column(topic)
        if model.manifest.descriptions:  # a word that counts for little is given a large weight
            weights = weights * model.weighting.terms
        best = np.argpartition(-weights, min(count, len(weights) - 1))[:count]
        ranked = best[np.argsort(-weights[best])]
        found.append([spellings[row] for row in ranked if weights[row] > 0])
    return found


_MACHINES = ("accumulator", "random_walk")
_CALIBRATION_BINS = 10
_STANDARD_ERRORS = 1.96


def measure(decisions: Sequence[Decision], truth: Sequence[Collection[str]], words: int) -> Quality:
    """`words` is how many the messages hold in all. Macro-F1 is over the topics in `truth`."""
    pairs = list(zip(decisions, truth, strict=True))
    given = [(it, it.topic in right) for decision, right in pairs for it in decision.topics]
    wanted = Counter(topic for right in truth for topic in right)
    assigned = Counter(it.topic for it, _ in given)
    hits = Counter(it.topic for it, right in given if right)
    topics = {
        topic: _topic_quality(hits[topic], assigned[topic], wanted[topic])
        for topic in sorted(wanted | assigned)
    }
    overall = _topic_quality(hits.total(), assigned.total(), wanted.total())
    correct = np.array([right for _, right in given], bool)
    upper_half = np.argsort([-it.priority for it, _ in given], kind="stable")[
        : (len(given) + 1) // 2
    ]
    first_right = sum(d.topics[0].topic in right if d.topics else not right for d, right in pairs)
    early = sum(d.decided_by in _MACHINES and d.status == "routed" for d in decisions)
    return Quality(
        messages=len(decisions),
        micro_f1=overall.f1,
        macro_f1=_ratio(sum(topics[topic].f1 for topic in wanted), len(wanted)),
        precision=overall.precision,
        recall=overall.recall,
        accuracy=_ratio(first_right, len(decisions)),
        coverage=_ratio(sum(bool(d.topics) for d in decisions), len(decisions)),
        early_share=_ratio(early, len(decisions)),
        words_share=_ratio(sum(d.words_read for d in decisions), words),
        calibration_error=calibration_error(np.array([it.probability for it, _ in given]), correct),
        upper_half_precision=_ratio(correct[upper_half].sum(), len(upper_half)),
        topics=topics,
    )


def calibration_error(probabilities: Doubles, correct: Flags) -> float:
    """The mean gap between probability and outcome, over bins of equal width."""
    bins = np.minimum(probabilities * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    return _ratio(np.abs(np.bincount(bins, probabilities - correct)).sum(), len(correct))


def likely_range(share: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share that was measured on `count` messages."""
    weight = _STANDARD_ERRORS**2 / max(count, 1)
    middle = (share + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return max(middle - reach, 0.0), min(middle + reach, 1.0)


def with_range(share: float, count: int) -> str:
    """Such as "1.000 (0.68 to 1.00, from 8 messages)"."""
    low, high = likely_range(share, count)
    return f"{share:.3f} ({low:.2f} to {high:.2f}, from {count:,} message{'s' * (count != 1)})"


def _topic_quality(hits: int, assigned: int, wanted: int) -> TopicQuality:
    return TopicQuality(
        wanted, _ratio(hits, assigned), _ratio(hits, wanted), _ratio(2 * hits, assigned + wanted)
    )


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else 0.0


def evaluate(decider: Decider, examples: Sequence[Example]) -> Quality:
    messages = [example.message for example in examples]
    decisions, _ = decider.classifier.classify(messages)
    words = int(word_counts(messages, decider.classifier.model.characters).sum())
    return measure(decisions, [example.topics for example in examples], words)
