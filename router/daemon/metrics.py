"""The daemon's Prometheus metrics.

prometheus-client takes about a microsecond for each observation, so these are tallied a batch at a
time and turned into its types only for a scrape.
"""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from router.config.settings import Settings
from router.corrections.backlog import learning_state
from router.corrections.correction import Correction
from router.daemon.runtime import Runtime
from router.pipeline.processor import BatchResult

if TYPE_CHECKING:
    from router.corrections.file import CorrectionsFile
    from router.pipeline.decider import Decider

_WORDS = (2, 4, 8, 12, 16, 24, 32, 48, 64, 128, 256, 512, 1024, 4096)
_PRIORITIES = tuple(tenth / 10 for tenth in range(1, 11))
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_ORIGINS = "command", "kafka", "imap", "web", "llm"
_MESSAGE_LABELS = "status", "topic", "band", "decided_by"

_Plain = type[CounterMetricFamily | GaugeMetricFamily]


class _Histogram:
    def __init__(self, edges: Sequence[float]) -> None:
        self._edges = np.array([*edges, np.inf])
        self._at_most = np.zeros(len(self._edges), np.int64)
        self._sum = 0.0

    def add(self, values: Sequence[float], times: int = 1) -> None:
        ordered = np.sort(np.fromiter(values, float, len(values)))
        self._sum += times * float(ordered.sum())
        self._at_most += times * ordered.searchsorted(self._edges, "right")

    def family(self, name: str, meaning: str, group: str) -> Metric:
        family = HistogramMetricFamily(name, meaning, labels=["group"])
        buckets = list(zip(map(floatToGoString, self._edges), self._at_most.tolist(), strict=True))
        family.add_metric([group], buckets, self._sum)
        return family


class Metrics(Collector):
    """The event loop writes, and the HTTP server's threads read."""

    def __init__(self, group: str) -> None:
        self._group = group
        self._counter = partial(self._family, CounterMetricFamily)
        self._gauge = partial(self._family, GaugeMetricFamily)
        self._lock = threading.Lock()
        # A series that starts at zero lets an alert see its first increase.
        self._messages = Counter(
            {("unreadable", "", "low", ""): 0, ("unrouted", "", "low", "svm"): 0}
        )
        self._dead_letters = Counter({"crash": 0})
        self._reloads = Counter({"succeeded": 0, "failed": 0})
        self._published: Counter[str] = Counter()
        self._rule_hits: Counter[str] = Counter()
        self._urgent = self._repeats = self._unknown_words = 0
        self._words = _Histogram(_WORDS)
        self._priorities = _Histogram(_PRIORITIES)
        self._latencies = _Histogram(_SECONDS)
        self._reload_failed = False
        self._runtime: Runtime | None = None
        self.inputs = self.retries = 0
        self.ready = self.fetch_failed = False
        self.lag: Mapping[str, int] = {}

    def count(self, result: BatchResult, inputs: int, seconds: float) -> None:
        kinds, words, priorities, marked = [], [], [], []
        for it in result.decisions:  # in one pass, since a batch outgrows the processor's cache
            best = it.topics[0].topic if it.topics else ""
            kinds.append((it.status, best, it.band, it.decided_by or ""))
            if it.topics:
                priorities.append(it.priority)
            if not it.error:
                words.append(it.words_read)
            if it.urgent or it.repeat_of or it.error:
                marked.append(it)
        with self._lock:
            self.inputs += inputs
            self._rule_hits.update(result.rule_hits)
            self._urgent += sum(d.urgent for d in marked)
            self._repeats += sum(bool(d.repeat_of) for d in marked)
            self._dead_letters.update(d.error for d in marked if d.error)
            self._messages.update(kinds)
            self._published.update([out.destination for out in result.outgoing])
            self._words.add(words)
            self._priorities.add(priorities)
            self._latencies.add([seconds], inputs)
            self._unknown_words += result.unknown_words

    def count_reload(self, *, succeeded: bool) -> None:
        with self._lock:
            self._reloads["succeeded" if succeeded else "failed"] += 1
            self._reload_failed = not succeeded

    def use(self, runtime: Runtime) -> None:
        with self._lock:
            self._runtime = runtime
            names = [rule.name for rule in runtime.settings.rules]
            self._rule_hits = Counter({name: self._rule_hits[name] for name in names})

    def by_status(self) -> Counter[str]:
        totals: Counter[str] = Counter()
        with self._lock:
            for (status, *_), count in self._messages.items():
                totals[status] += count
        return totals

    def collect(self) -> list[Metric]:
        with self._lock:
            families = list(self._flow())
            if not ((runtime := self._runtime) and (decider := runtime.decider)):
                return families
            families += self._decisions(decider)
        if runtime.corrections:  # outside the lock, since reading files must not hold up the loop
            families += self.teaching(runtime.corrections, decider.topics, runtime.settings)
        return families

    def teaching(
        self, corrections: "CorrectionsFile", topics: Sequence[str], settings: Settings
    ) -> Iterator[Metric]:
        standing = corrections.last_good()
        origins = (it.origin for it in standing.entries if isinstance(it, Correction))
        by_origin = Counter(dict.fromkeys((*_ORIGINS, "other"), 0))
        by_origin.update(it if it in _ORIGINS else "other" for it in origins)
        yield self._counter("corrections", "Corrections in the file", by_origin, "origin")
        waiting = len(standing.naming_others(topics))
        yield self._gauge("corrections_waiting", "Those naming a topic the model lacks", waiting)
        if settings.model and not settings.model_url:
            unlearned, trouble = learning_state(settings.model, corrections, settings.learn)
            yield self._gauge("corrections_unlearned", "Those that no model holds", unlearned)
            yield self._gauge(
                "learning_blocked", "1 if learning is refused or stalled", bool(trouble)
            )

    def _flow(self) -> Iterator[Metric]:
        counter, gauge = self._counter, self._gauge
        yield counter("inputs", "Inputs acknowledged, before splitting", self.inputs)
        yield counter("published", "Records published", self._published, "destination")
        yield counter("retries", "Steps that failed and were tried again", self.retries)
        yield counter("reloads", "Reloads of the model and settings", self._reloads, "result")
        yield gauge("reload_failed", "1 if the last reload was refused", self._reload_failed)
        yield gauge("ready", "1 if /readyz passes", self.ready)
        yield gauge("lag", "Inputs waiting at the source", self.lag, "source")
        yield self._latencies.family(
            "router_latency_seconds", "From fetching an input to acknowledging it", self._group
        )

    def _decisions(self, decider: "Decider") -> Iterator[Metric]:
        counter, gauge = self._counter, self._gauge
        yield counter("messages", "Messages, by best topic", self._messages, *_MESSAGE_LABELS)
        yield counter("dead_letters", "Unreadable messages", self._dead_letters, "reason")
        yield counter("rule_hits", "Messages that met a rule's conditions", self._rule_hits, "rule")
        yield counter("urgent", "Urgent messages", self._urgent)
        yield counter("repeats", "Near-copies of a recent message", self._repeats)
        yield counter("unknown_words", "Words read that the model lacks", self._unknown_words)
        yield self._words.family("router_words_read", "Words read a message", self._group)
        yield self._priorities.family("router_priority", "Priority of routed messages", self._group)
        yield gauge("model_info", "The model in use", {decider.model_id: 1}, "model")
        yield gauge("model_fetch_failed", "1 if its URL gave no usable model", self.fetch_failed)
        unknown, fallback = decider.expected_unknown_share, decider.expected_fallback_share
        yield gauge("training_unknown_ratio", "Unknown words, in training", unknown)
        yield gauge("training_fallback_ratio", "Messages not halted, in training", fallback)

    def _family(self, kind: _Plain, name: str, meaning: str, values: Any, *labels: str) -> Metric:
        """With `labels`, `values` maps theirs to numbers. Without, it is one number."""
        family = kind(f"router_{name}", meaning, labels=["group", *labels])
        for key, value in values.items() if labels else [((), values)]:
            family.add_metric([self._group, *([key] if isinstance(key, str) else key)], value)
        return family
