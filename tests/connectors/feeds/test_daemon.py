"""The real program, killed while its feeds keep changing."""

import socket
import subprocess
from collections import Counter

import pytest
from lxml import etree

from router.pipeline.read.reader import Reader
from tests.support.commands import ROUTER, router, wait_until
from tests.support.daemon import Daemon, decisions_in, write_config
from tests.support.kafka import broker, headers, unique  # noqa: F401 - a fixture
from tests.support.toy import WORDS
from tests.support.web import toy_feed

EACH_POLL = 3


class Newsroom:
    """A feed for each topic, which gains items whenever it is asked, until it is closed."""

    def __init__(self, web):
        self.counts, self.is_open = dict.fromkeys(WORDS, 0), True
        self.addresses = [web.serve(f"/{topic}", self._page) for topic in WORDS]

    def _page(self, handler):
        topic = handler.path[1:]
        self.counts[topic] += EACH_POLL * self.is_open
        return toy_feed(topic, range(self.counts[topic]))

    def config(self, folder, **keys):
        feeds = {"addresses": self.addresses, "interval_seconds": 0.02}
        return write_config(folder, input={"feeds": feeds}, metrics={"port": 0}, **keys)

    def wait_for_more(self):
        enough = {topic: count + 3 * EACH_POLL for topic, count in self.counts.items()}
        wait_until(lambda: all(self.counts[topic] >= enough[topic] for topic in WORDS))

    def check(self, ids, kills):
        """Nothing is lost, and a kill repeats only what was not yet recorded."""
        times = Counter(ids)
        assert set(times) == {f"{t}-{n}" for t, count in self.counts.items() for n in range(count)}
        assert times.total() - len(times) <= kills * len(WORDS) * EACH_POLL


@pytest.mark.slow
def test_run_survives_kills(tmp_path, web, toy_model):
    news = Newsroom(web)
    config = news.config(tmp_path, model=toy_model, output={"directory": "out", "atom": True})
    for _ in range(2):
        with Daemon(config) as daemon:
            daemon.ready()
            assert wait_until(lambda: daemon.metric("router_feed_items_total", outcome="taken"))
            news.wait_for_more()
    news.is_open = False
    router("run", "--config", config, "--once")
    decisions = decisions_in(tmp_path)
    news.check([each["id"] for each in decisions], kills=2)
    assert all(each["id"].startswith(each["topics"][0]["topic"]) for each in decisions)
    for topic, count in news.counts.items():
        entries = etree.parse(tmp_path / f"out/{topic}.atom").findall("{*}entry")
        assert len(entries) == len(list((tmp_path / "out" / topic).iterdir())) == count


def test_ingest_into_kafka_survives_kills(tmp_path, web, broker):  # noqa: F811 - the fixture
    news, topic = Newsroom(web), broker.create(unique("inbox"), partitions=3)
    kafka = {"bootstrap_servers": broker.address, "group_id": unique("ingest")}
    config = news.config(tmp_path, kafka=kafka, output={"topic": topic})
    for _ in range(2):
        with subprocess.Popen([*ROUTER, "ingest", "--config", config]) as process:
            try:
                news.wait_for_more()
            finally:
                process.kill()
    news.is_open = False
    router("ingest", "--config", config, "--once")
    records = broker.read(topic)
    news.check([Reader().read(record.value()).id for record in records], kills=2)
    assert {headers(it)["router.source"].partition("#")[0] for it in records} == {*news.addresses}


@pytest.mark.slow
def test_feeds_are_polled_while_the_output_is_down_from_the_start(tmp_path, web, toy_model):
    address = web.serve("/f", lambda _: toy_feed("sport", [len(web.requests)]))
    keys = {"input": {"feeds": {"addresses": address, "interval_seconds": 0.02}}}
    keys |= {"model": toy_model, "metrics": {"port": 0}}
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        kafka = {"bootstrap_servers": f"127.0.0.1:{closed_port.getsockname()[1]}"}
        with Daemon(write_config(tmp_path, kafka=kafka, **keys)):
            wait_until(lambda: len(web.requests) > 5, timeout=180)
    web.serve("/f", toy_feed("sport", []))
    router("run", "--config", write_config(tmp_path, output={"directory": "out"}, **keys), "--once")
    assert [it["id"] for it in decisions_in(tmp_path)][:5] == [f"sport-{n}" for n in range(1, 6)]
