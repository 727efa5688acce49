"""The topics that an answer may name, and the key that each has on the keyboard."""

import threading
from collections.abc import Iterable
from functools import lru_cache

from router.corrections.correction import BadCorrection
from router.corrections.topic_changes import LATEST
from router.review_store.store import KeptMessages
from router.training.learn.topics import refusal
from router.unicode import clean
from router.web.live import Live, Loaded
from router.web.reviews import Reviews

_KEYS = "123456789abcdefghilmnopqrvwz"  # the page uses the other letters itself


class TopicChoices:
    def __init__(self, live: Live, reviews: Reviews, kept: KeptMessages) -> None:
        self._live, self._reviews, self._kept = live, reviews, kept
        self._lock = threading.Lock()

    def names(self) -> list[str]:
        """Among them are new ones that are still to be learned."""
        loaded, candidate = self._live.current(), self._live.candidate()
        known = frozenset(loaded.decider.topics)
        if candidate:  # a topic has its old name until a rename is approved
            known |= {*candidate.model.topics} - {*candidate.model.manifest.former_names.values()}
        return sorted(_with_allowed(known, self._reviews.topics, loaded), key=str.casefold)

    def checked(self, names: Iterable[str]) -> tuple[str, ...]:
        """As the model spells them. Raises BadCorrection for what learning would set aside."""
        known = self.names()
        spelling = {it.casefold(): it for it in known} | {it: it for it in known}
        topics = [spelling.get(it) or spelling.get(it.casefold(), it) for it in map(clean, names)]
        if why := refusal(set(topics) - {"", *known}, set(known), self._live.current().settings):
            raise BadCorrection(why)
        return tuple(topics)

    def keys(self) -> dict[str, str]:
        """By topic, in the keys' order. A topic keeps its key for good, under a new name too."""
        names = self.names()
        with self._lock:
            given = self._kept.topic_keys()
            keys = {self._renamed(topic): key for key, topic in given.items()}
            keys |= {topic: key for key, topic in given.items() if self._renamed(topic) == topic}
            keys = {topic: key for topic, key in keys.items() if topic in names}
            # Fingers remember the key of a topic that is gone, so it is given out last.
            free = sorted((it for it in _KEYS if it not in keys.values()), key=given.__contains__)
            new = [it for it in names if it not in keys and self._renamed(it) == it]
            if free and new:
                volume = self._kept.volume().by_topic
                new.sort(key=lambda it: -sum(volume.get(it, {}).values()))  # the busiest get one
                added = dict(zip(sorted(new[: len(free)], key=str.casefold), free, strict=False))
                self._kept.set_topic_keys({key: topic for topic, key in added.items()})
                keys |= added
        return dict(sorted(keys.items(), key=lambda it: _KEYS.index(it[1])))

    def named_now(self, topic: str) -> str:
        """A kept message has the names of its day, before any renaming or merging."""
        return topic if topic in self._live.current().decider.topics else self._renamed(topic)

    def _renamed(self, topic: str) -> str:
        return self._reviews.changes.current(topic, after=LATEST) or topic


@lru_cache(1)
def _with_allowed(known: frozenset[str], named: frozenset[str], loaded: Loaded) -> frozenset[str]:
    """Other programs can write any name into the corrections file."""
    return known | {it for it in named - known if not refusal({it}, set(known), loaded.settings)}
