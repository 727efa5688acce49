import json

import pytest
from prometheus_client import CollectorRegistry

from router.connectors.configuration import load
from router.corrections.correction import Correction
from router.corrections.file import CorrectionsFile
from router.corrections.topic_changes import TopicChange
from router.daemon.metrics import Metrics
from router.daemon.service import drain
from router.message import Message
from router.model import store
from router.pipeline.processor import BatchResult
from tests.support.daemon import decision, decisions_in, directory_config, runtime_for_metrics
from tests.support.toy import story


def correct(path, name, topic):
    CorrectionsFile(path).append(
        [Correction(Message(name, body=f"text {name}"), (topic,), "command")]
    )


@pytest.mark.slow
def test_the_state_file_carries_the_memory_over_a_restart(toy_model, tmp_path):
    keys = {"threads": {"follow": True}, "repeats": {"action": "mark"}}
    config = directory_config(tmp_path, toy_model, **keys, learn={"corrections": "c.jsonl"})

    def run(name, topic, **fields):
        (tmp_path / "in" / f"{name}.json").write_text(
            json.dumps(story(topic) | {"id": name} | fields)
        )
        drain(load(config), store.load(toy_model))
        return decisions_in(tmp_path)[-1]

    run("a", "billing", thread_id=1)
    assert run("b", "billing")["repeat_of"] == "a"
    assert run("c", "sport", thread_id=1)["follows"] == "a"
    correct(tmp_path / "c.jsonl", "c", "weather")
    made = run("d", "sport", thread_id=1)
    assert (made["topics"][0]["topic"], made["decided_by"]) == ("weather", "correction")
    with (tmp_path / "c.jsonl").open("a") as file:
        print('{"id": "c", "body": "text c", "label": "sport"}', file=file)
    assert run("e", "billing", thread_id=1)["topics"][0]["topic"] == "sport"
    CorrectionsFile(tmp_path / "c.jsonl").append([TopicChange("merge", "sport", "weather")])
    assert run("f", "billing", thread_id=1)["topics"][0]["topic"] == "weather"


def test_metrics_count_hits_urgency_repeats_and_corrections(tmp_path):
    registry, metrics = CollectorRegistry(), Metrics("g")
    corrections = CorrectionsFile(tmp_path / "c.jsonl")
    metrics.use(runtime_for_metrics("m", ["Security"], ["busy", "idle"], corrections))
    registry.register(metrics)
    urgent, repeat = decision("a"), decision("b", grain=0.5)
    urgent.urgent, repeat.repeat_of = True, "a"
    metrics.count(BatchResult([], [urgent, repeat, repeat], 0, ["busy"] * 3), 3, 0)
    correct(tmp_path / "c.jsonl", "a", "Secuirty")
    correct(tmp_path / "c.jsonl", "b", "security")

    def value(name, **labels):
        return registry.get_sample_value(f"router_{name}", {"group": "g", **labels})

    assert [value("rule_hits_total", rule=it) for it in ("busy", "idle")] == [3, 0]
    assert (value("urgent_total"), value("repeats_total")) == (1, 2)
    assert (value("corrections_total", origin="command"), value("corrections_waiting")) == (2, 1)
    CorrectionsFile(tmp_path / "c.jsonl").append([TopicChange("rename", "Secuirty", "Security")])
    assert value("corrections_waiting") == 0
