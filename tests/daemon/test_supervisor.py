import json
import os
import signal

import pytest

from tests.support.commands import router, wait_until
from tests.support.daemon import Daemon, write_config
from tests.support.kafka import broker, headers, unique  # noqa: F401 - broker is a fixture
from tests.support.needs import free_port
from tests.support.toy import story


class Pipeline:
    def __init__(self, kafka, folder, model):
        self.kafka, self.inbox, self.out = kafka, kafka.create(unique("in"), 4), unique("out")
        self.config = write_config(
            folder,
            model=model,
            kafka={"bootstrap_servers": kafka.address, "group_id": unique("group")},
            input={"topics": [self.inbox]},
            output={"topic": self.out},
            metrics={"port": 0},
        )

    def send(self, numbers):
        records = [{"value": json.dumps(story("sport", n)), "partition": n % 4} for n in numbers]
        self.kafka.produce(self.inbox, records)

    def routed(self):
        return len({headers(record)["router.id"] for record in self.kafka.read(self.out)})


@pytest.fixture
def pipeline(broker, tmp_path, toy_model):  # noqa: F811 - the fixture
    return Pipeline(broker, tmp_path, toy_model)


def pids(daemon):
    return [event["pid"] for event in daemon.events("worker started")]


def test_workers_share_the_group_and_one_address_and_are_restarted(pipeline):
    with Daemon(pipeline.config, "--workers", "2") as daemon:
        daemon.ready()
        pipeline.send(range(40))
        wait_until(lambda: daemon.metric("router_messages_total") >= 40)
        assert pipeline.routed() == 40

        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: daemon.metric("router_reloads_total", result="succeeded") == 2)

        os.kill(pids(daemon)[0], signal.SIGTERM)
        wait_until(lambda: daemon.metric("router_worker_restarts_total") == 1)
        wait_until(lambda: [daemon.metric("router_ready", worker=w) for w in "01"] == [1, 1])
        pipeline.send(range(40, 80))
        wait_until(lambda: pipeline.routed() == 80)
        assert daemon.stop() == 0
        assert len(daemon.events("stopped")) == 3


def test_once_ends_when_every_worker_has_drained(pipeline):
    pipeline.send(range(40))
    router("run", "--config", pipeline.config, "--workers", 2, "--once")
    assert pipeline.routed() == 40


@pytest.mark.slow
def test_workers_wait_for_a_broker_and_end_with_a_killed_supervisor(tmp_path, toy_model):
    kafka = {"bootstrap_servers": f"127.0.0.1:{free_port()}"}
    keys = {"kafka": kafka, "input": {"topics": ["in"]}, "metrics": {"port": 0}}
    with Daemon(write_config(tmp_path, model=toy_model, **keys), "--workers", "2") as daemon:
        wait_until(lambda: len({event["worker"] for event in daemon.events("waiting")}) == 2)
        assert (daemon.get("/healthz")[0], daemon.get("/readyz")[0]) == (200, 503)
        daemon.stop(signal.SIGKILL)
        wait_until(lambda: len(daemon.events("stopped")) == 2)
