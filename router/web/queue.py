"""Which message each reviewer sees next."""

import threading
import time
from collections.abc import Collection, Iterator
from itertools import islice

import structlog

from router.review_store.schema import Kept
from router.review_store.store import KeptMessages
from router.training.learn.usefulness import most_useful
from router.web.live import Live, Loaded

log = structlog.get_logger()

RECENT = 12_000  # the queue is chosen from this many of the latest messages
LENGTH = 300
_HOLD_SECONDS = 120
_HOLD_SECONDS_EACH = 20  # more, for each message of a list
_PATIENCE_SECONDS = 1.0
_REST = 10  # times as long as the last choice took, before new messages cause another


class ReviewQueue:
    def __init__(self, kept: KeptMessages, live: Live) -> None:
        self._kept, self._live = kept, live
        self._lock = threading.RLock()
        self._order: list[int] = []
        self._basis: tuple[str, int] = "", 0  # the model, and the latest message
        self._rested = 0.0
        self._chooser: threading.Thread | None = None
        self._held: dict[object, tuple[list[int], float]] = {}  # by reviewer, and until when

    @property
    def is_choosing(self) -> bool:
        return self._chooser is not None and self._chooser.is_alive()

    def upcoming(self, reviewer: object, skipped: Collection[int], most: int) -> list[Kept]:
        """They are held for this reviewer, so that no two are asked the same."""
        with self._lock:
            is_spent = not any(self._waiting(()))
            self._renew(is_spent)
        if is_spent and self._chooser:
            self._chooser.join(_PATIENCE_SECONDS)
        with self._lock:
            found = list(islice(self._waiting({*skipped, *self._held_by_others(reviewer)}), most))
            self.hold(reviewer, found)
            return found

    def draw(self, reviewer: object, skipped: Collection[int]) -> Kept | None:
        """At random, for a spot check."""
        with self._lock:
            kept = self._kept.draw({*skipped, *self._held_by_others(reviewer)})
            self.hold(reviewer, [kept] if kept else [])
            return kept

    def hold(self, reviewer: object, messages: list[Kept]) -> None:
        """Keeps these from other reviewers for a while, in place of what this one held before."""
        until = time.monotonic() + _HOLD_SECONDS + _HOLD_SECONDS_EACH * len(messages)
        with self._lock:
            self._held[reviewer] = [it.number for it in messages], until

    def _waiting(self, passed_over: Collection[int]) -> Iterator[Kept]:
        found = (self._kept.get(it) for it in self._order if it not in passed_over)
        return (kept for kept in found if kept and kept.review is None)

    def _held_by_others(self, reviewer: object) -> list[int]:
        now = time.monotonic()
        self._held = {who: it for who, it in self._held.items() if it[1] > now}
        return [it for who, (held, _) in self._held.items() if who is not reviewer for it in held]

    def _renew(self, is_spent: bool) -> None:
        """Only a visit causes this work, so a page that nobody has open costs nothing."""
        loaded = self._live.current()
        basis = loaded.model.id, self._kept.last_number()
        has_news = basis != self._basis and (is_spent or time.monotonic() > self._rested)
        was_cut_short = is_spent and len(self._order) == LENGTH
        if (has_news or was_cut_short or basis[0] != self._basis[0]) and not self.is_choosing:
            self._basis = basis
            self._chooser = threading.Thread(target=self._choose, args=(loaded,), daemon=True)
            self._chooser.start()

    def _choose(self, loaded: Loaded) -> None:
        began = time.monotonic()
        try:
            texts = self._kept.with_texts(self._kept.latest(RECENT))
            kept = list(texts)
            known = [index for index, it in enumerate(kept) if it.review]
            order = most_useful([*texts.values()], loaded.scorer, known, LENGTH)
            self._order = [kept[index].number for index in order]
        except Exception:
            log.exception("cannot choose what to review")
            self._order = []
        self._rested = time.monotonic() + _REST * (time.monotonic() - began)
