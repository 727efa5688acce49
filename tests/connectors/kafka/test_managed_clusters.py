"""A real broker with a topic policy like those of Confluent Cloud and MSK Serverless."""

import subprocess
from pathlib import Path

import pytest

from router.connectors.configuration import load
from router.connectors.kafka.connector import KafkaConnector
from router.daemon.service import drain
from router.errors import RouterError
from router.model import store
from tests.support.kafka import Broker
from tests.support.needs import ROOT, program

LARGEST = 8 << 20


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("managed")
    javac = [program("java", "default-jre-headless"), "-m", "jdk.compiler/com.sun.tools.javac.Main"]
    program("mvn", "maven")
    jars = subprocess.check_output([ROOT / "deploy/kafka/run", "--jars"], text=True).strip()
    [clients] = Path(jars).glob("kafka-clients-*.jar")
    policy = Path(__file__).with_name("ManagedPolicy.java")
    subprocess.run([*javac, "-cp", clients, "-d", folder, policy], check=True)
    properties = {"create.topic.policy.class.name": "ManagedPolicy"}
    with Broker(folder, properties, environment={"CLASSPATH": str(folder)}) as started:
        yield started


def configured(site, model, cloud):
    site.broker.create(site.inbox, config={"max.message.bytes": LARGEST})
    memory = f"{cloud}.{site.group}"
    return load(site.config(model, threads={"follow": True}, memory={"topic": memory})), memory


def check(settings):
    return KafkaConnector(settings, is_source=True, is_sink=True).probe(["routed"])


@pytest.mark.parametrize(("cloud", "segment"), [("confluent", 50 << 20), ("serverless", 1 << 30)])
def test_topics_are_created_with_the_settings_that_it_takes(site, toy_model, cloud, segment):
    settings, memory = configured(site, toy_model, cloud)
    site.send_stories("sport", [1])

    list(check(settings))
    drain(settings, store.load(toy_model))

    assert len(site.routed("sport")) == 1
    found = site.broker.config(memory)
    assert (found["cleanup.policy"], found["segment.bytes"]) == ("compact", str(segment))
    assert site.broker.config(site.dead_letter)["max.message.bytes"] == str(LARGEST)
    assert site.broker.config(site.dead_letter)["retention.ms"] == "-1"


def test_check_finds_that_the_memory_topic_would_be_refused(site, toy_model):
    settings, memory = configured(site, toy_model, "basic")
    lines = []
    with pytest.raises(RouterError, match="not ready"):
        lines.extend(check(settings))
    assert lines[-1] == f"memory: may not create {memory}: compaction is not offered"
