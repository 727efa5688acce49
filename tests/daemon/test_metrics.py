from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from router.daemon.metrics import Metrics
from router.pipeline.processor import BatchResult
from tests.support.daemon import decision, runtime_for_metrics


def collecting():
    registry, metrics = CollectorRegistry(), Metrics("g")
    metrics.use(runtime_for_metrics("abc"))
    registry.register(metrics)
    return registry, metrics


def test_a_message_counts_once_under_its_best_topic():
    registry, metrics = collecting()
    label = 'a "b"\n\\体育'
    batch = [decision("a", **{label: 0.9, "c": 0.1}), decision("b", "low", "unreadable")]
    metrics.count(BatchResult([], batch, unknown_words=3), inputs=2, seconds=0.01)
    samples = {
        (sample.name, *(value for key, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(generate_latest(registry).decode())
        for sample in family.samples
    }
    assert samples["router_messages_total", "normal", "svm", "g", "routed", label] == 1
    assert samples["router_messages_total", "low", "", "g", "unreadable", ""] == 1
    assert samples["router_dead_letters_total", "g", "binary"] == 1
    assert samples["router_words_read_sum", "g"] == 10
    assert samples["router_unknown_words_total", "g"] == 3
    assert samples["router_latency_seconds_bucket", "g", "0.005"] == 0
    assert samples["router_latency_seconds_bucket", "g", "0.01"] == 2
    assert samples["router_model_info", "g", "abc"] == 1


@given(st.lists(st.lists(st.sampled_from([0, 0.1, 0.15, 0.5, 0.99, 1]), max_size=5), max_size=3))
def test_buckets_agree_with_the_client_librarys(batches):
    registry, metrics = collecting()
    plain = Histogram("plain", "", buckets=[n / 10 for n in range(1, 11)], registry=registry)
    for batch in batches:
        metrics.count(BatchResult([], [decision("a", grain=value) for value in batch]), 1, 0)
        for value in batch:
            plain.observe(value)
    buckets = {
        family.name: [(s.labels["le"], s.value) for s in family.samples if "le" in s.labels]
        for family in registry.collect()
    }
    assert buckets["router_priority"] == buckets["plain"]
