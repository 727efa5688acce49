"""What can truthfully be said of a new model, with labels or without."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from router.decision import Decision
from router.message import Message
from router.model.contents import Manifest, StoredModel
from router.pipeline.classify.words import words
from router.training.encoders.base import load_encoder, phrases_of, unit
from router.training.encoders.english import english_words
from router.training.evaluate import likely_range, strongest_words
from router.training.train.held_out import SVM_ALONE, HeldOut

_TITLES = 3
_LONGEST_TITLE = 90
_LEAST_KAPPA = 0.1
_FEWEST_TO_JUDGE = 20
_OVERLAP = 0.65  # the cosine of two descriptions, or of a phrase of each
_COMMON_ENGLISH, _ENGLISH_SHARE = 20_000, 0.6  # English has about 0.9 of such words, German 0.3
_MOST_READ = 300


class TopicOverview(NamedTuple):
    topic: str | None  # None for the messages that stay unrouted
    words: list[str]
    messages: int
    titles: list[str]


def overview(
    model: StoredModel, pool: Sequence[Message], decisions: Sequence[Decision]
) -> list[TopicOverview]:
    """Where the pool would go, the largest topic first and the unrouted last.

    The titles range from a sure message to a doubtful one: the surest alone would flatter.
    """
    routed: dict[str | None, list[Message]] = defaultdict(list)
    for decision, message in sorted(
        zip(decisions, pool, strict=True), key=lambda it: -it[0].priority
    ):
        for assignment in decision.topics:
            routed[assignment.topic].append(message)
        if not decision.topics:
            routed[None].append(message)

    def of(topic: str | None, strongest: list[str]) -> TopicOverview:
        messages = routed[topic]
        spread = messages[:: max(len(messages) // _TITLES, 1)]
        return TopicOverview(topic, strongest, len(messages), sample_titles(spread))

    topics = sorted(map(of, model.topics, strongest_words(model)), key=lambda it: -it.messages)
    return [*topics, of(None, [])] if routed[None] else topics


def sample_titles(messages: Iterable[Message]) -> list[str]:
    """The first few that differ. A message with no title lends the start of its body."""
    titles: dict[str, str] = {}
    for message in messages:
        title = " ".join((message.title.strip() or message.body.strip())[:_LONGEST_TITLE].split())
        titles.setdefault(title.casefold().removeprefix("re: "), title)
        if len(titles) == _TITLES:
            break
    return list(titles.values())


def overlapping(descriptions: Mapping[str, str], encoder: str | None) -> list[tuple[str, str]]:
    """The topics whose descriptions name much the same subject."""
    vectors = {
        topic: unit(load_encoder(encoder).encode([text, *filter(None, phrases_of(text))]))
        for topic, text in sorted(descriptions.items())
    }
    pairs = combinations(vectors, 2)
    return [(a, b) for a, b in pairs if (vectors[a] @ vectors[b].T).max() > _OVERLAP]


def is_english(messages: Sequence[Message]) -> bool:
    common, step = set(english_words()[:_COMMON_ENGLISH]), len(messages) // _MOST_READ + 1
    used = [it for message in messages[::step] for it in set(words(message)) if it.isalpha()]
    return sum(it in common for it in used) >= _ENGLISH_SHARE * len(used)


def is_guessing(held_out: HeldOut, manifest: Manifest) -> bool:
    """Whether its answers would be about as right if they were shuffled among the messages."""
    outcome, labels = held_out.run(manifest, SVM_ALONE), held_out.labels
    has_topic = np.diff(labels.indptr) > 0
    judged = has_topic[outcome.owners] & (np.diff(outcome.owners, prepend=-1) > 0)
    if judged.sum() < _FEWEST_TO_JUDGE or len(np.unique(labels.indices)) < 2:
        return False
    right = outcome.correct[judged].mean()
    chance = (labels.sum(0) / has_topic.sum())[outcome.topics[judged]].mean()
    at_least, _ = likely_range(right, int(judged.sum()))
    return bool(at_least <= chance or right - chance < _LEAST_KAPPA * (1 - chance))
