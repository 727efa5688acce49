import json
import math
import re
import subprocess
import urllib.parse
import urllib.request

import pytest
import yaml

from tests.support.commands import wait_until
from tests.support.daemon import Daemon, write_config
from tests.support.kafka import broker, unique  # noqa: F401 - broker is a fixture
from tests.support.needs import ROOT, free_port, program
from tests.support.toy import WORDS, story

PROMETHEUS = ROOT / "deploy/prometheus"
ALERTS = yaml.safe_load((PROMETHEUS / "alerts.yaml").read_text())["groups"][0]["rules"]
PANELS = json.loads((ROOT / "deploy/grafana/dashboard.json").read_text())["panels"]
MANUAL = (ROOT / "docs/operations.md").read_text()


@pytest.mark.slow
def test_the_alerts_fire_as_their_tests_say():
    promtool = program("promtool", "prometheus")
    done = subprocess.run([promtool, "test", "rules", PROMETHEUS / "alerts.test.yaml"])
    assert done.returncode == 0


@pytest.mark.parametrize("name", [rule["alert"] for rule in ALERTS])
def test_every_alert_is_tested_and_explained(name):
    assert f"alertname: {name}\n" in (PROMETHEUS / "alerts.test.yaml").read_text()
    assert f"| `{name}` |" in MANUAL


class Prometheus:
    """Runs the shipped settings, faster and against the given port."""

    def __init__(self, folder, target):
        settings = yaml.safe_load((PROMETHEUS / "prometheus.yaml").read_text())
        settings["global"]["scrape_interval"] = "500ms"
        settings["rule_files"] = [str(PROMETHEUS / name) for name in settings["rule_files"]]
        settings["scrape_configs"][0]["static_configs"][0]["targets"] = [f"127.0.0.1:{target}"]
        (folder / "prometheus.yaml").write_text(yaml.safe_dump(settings))
        self.address = f"127.0.0.1:{free_port()}"
        self.process = subprocess.Popen(
            [
                program("prometheus", "prometheus"),
                f"--config.file={folder}/prometheus.yaml",
                f"--storage.tsdb.path={folder}/series",
                f"--web.listen-address={self.address}",
                "--log.level=error",
            ]
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def values(self, query):
        address = f"http://{self.address}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        try:
            with urllib.request.urlopen(address, timeout=30) as page:
                return [float(found["value"][1]) for found in json.load(page)["data"]["result"]]
        except OSError:  # still starting
            return []


def test_every_panel_has_data_from_a_live_daemon(broker, tmp_path, toy_model):  # noqa: F811 - the fixture
    inbox, group = broker.create(unique("in")), unique("group")
    config = write_config(
        tmp_path,
        model=toy_model,
        kafka={"bootstrap_servers": broker.address, "group_id": group},
        input={"topics": [inbox]},
        output={"topic": unique("out")},
        metrics={"port": 0},
        rules=[{"name": "storms", "when": {"topic": "weather"}, "urgent": True}],
        learn={"corrections": "corrections.jsonl"},
    )
    traffic = [json.dumps(story(topic, n)) for topic in WORDS for n in range(10)]
    traffic += [b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "xylophone zeppelin"]
    with Daemon(config) as daemon, Prometheus(tmp_path, daemon.port) as prometheus:
        for rounds in 1, 2:  # a rate needs two different samples
            broker.produce(inbox, traffic)
            total = [rounds * len(traffic)]
            wait_until(lambda t=total: prometheus.values("sum(router_messages_total)") == t)

        for panel in PANELS:
            for target in panel["targets"]:
                query = target["expr"].replace("$group", group).replace("$__rate_interval", "5m")
                values = prometheus.values(query)
                assert values and not any(map(math.isnan, values)), (panel["title"], query)

        served = set(re.findall(r"^# TYPE (router_\w+)", daemon.get("/metrics")[1], re.MULTILINE))
    served = {name for name in served if not name.endswith("_created")}
    assert {name for name in served if f"`{name}`" not in MANUAL} == set()
    alerted = {name for rule in ALERTS for name in re.findall(r"router_\w+", rule["expr"])}
    families = {re.sub("_(sum|count)$", "", name) for name in alerted}
    assert families - served == {  # only a supervisor has the one, and a webhook the other
        "router_worker_restarts_total",
        "router_webhook_spooled_total",
    }
