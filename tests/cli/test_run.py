import json
import resource
import signal
import socket

import pytest

from router.connectors.configuration import load
from router.daemon.service import drain
from router.model import store
from tests.support.commands import router, wait_until
from tests.support.daemon import Daemon, decisions_in, directory_config, drop
from tests.support.toy import story

pytestmark = pytest.mark.slow

BINARY = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
FEED = b"""<?xml version="1.0"?><rss version="2.0"><channel><title>News</title>
<item><guid>one</guid><title>rain storm forecast thunder frost cloud</title></item>
<item><guid>two</guid><title>match goal referee league striker coach</title></item>
</channel></rss>"""


def test_once_routes_a_directory_as_classify_would_and_only_once(tmp_path, toy_model):
    config = directory_config(tmp_path, toy_model)
    drop(tmp_path, "billing", range(3))
    (tmp_path / "in/feed.xml").write_bytes(FEED)
    (tmp_path / "in/picture").write_bytes(BINARY)
    (tmp_path / "in/strange.txt").write_text("xylophone zeppelin")
    log = router("run", "--config", config, "--once").stderr
    router("run", "--config", config, "--once")

    printed = router("classify", "--model", toy_model, tmp_path / "in").stdout
    assert sorted(decisions_in(tmp_path), key=str) == sorted(
        map(json.loads, printed.splitlines()), key=str
    )
    stored = {
        folder.name: sorted(path.read_bytes() for path in folder.iterdir())
        for folder in (tmp_path / "out").glob("*/")
    }
    assert stored["billing"] == sorted(p.read_bytes() for p in tmp_path.glob("in/billing*"))
    assert stored["router.dead-letter"] == [BINARY]
    assert stored["router.unrouted"] == [b"xylophone zeppelin"]
    assert len(stored["sport"]) == len(stored["weather"]) == 1
    assert "invoice" not in log and "xylophone" not in log
    assert json.loads(log.splitlines()[-1])["routed"] == 5


def test_the_pipeline_runs_in_this_process_with_a_priority_window(tmp_path, toy_model):
    config = directory_config(tmp_path, toy_model, priority={"window_ms": 60_000})
    drop(tmp_path, "sport", range(20))
    settings = load(config)
    assert drain(settings, store.load(settings.model))["routed"] == 20
    priorities = [line["priority"] for line in decisions_in(tmp_path)]
    assert priorities == sorted(priorities, reverse=True) and len(set(priorities)) > 1


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGINT])
def test_it_watches_reports_and_stops_on_a_signal(tmp_path, toy_model, how):
    with Daemon(directory_config(tmp_path, toy_model)) as daemon:
        assert daemon.ready().get("/healthz") == (200, '{"status":"idle"}\n')
        assert daemon.get("/")[0] == 404
        drop(tmp_path, "weather", range(4))
        wait_until(lambda: daemon.metric("router_messages_total", topic="weather") == 4)
        assert daemon.stop(how) == 0
    assert len(decisions_in(tmp_path)) == 4
    assert sorted(path.name for path in tmp_path.glob("router.state*")) == ["router.state"]


def test_a_kill_and_a_crash_lose_nothing_and_blame_no_message(tmp_path, toy_model):
    config = directory_config(tmp_path, toy_model)
    stories = [story("sport", number) for number in range(3500)]
    (tmp_path / "in/all.jsonl").write_text("".join(json.dumps(each) + "\n" for each in stories))
    for files, how in (300, signal.SIGKILL), (1900, signal.SIGSEGV):
        with Daemon(config, cwd=tmp_path) as daemon:
            wait_until(lambda n=files: len(list(tmp_path.glob("out/sport/*"))) > n)
            assert daemon.stop(how) == -how and not daemon.events("the last run crashed")
    assert "the last run crashed" in router("run", "--config", config, "--once").stderr
    assert {line["id"] for line in decisions_in(tmp_path)} == {each["id"] for each in stories}
    stored = [json.loads(path.read_text()) for path in tmp_path.glob("out/sport/*")]
    assert sorted(stored, key=str) == sorted(stories, key=str)


def test_a_full_disk_is_waited_out(tmp_path, toy_model):
    with Daemon(directory_config(tmp_path, toy_model)) as daemon:
        unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(daemon.ready().process.pid, resource.RLIMIT_FSIZE, (50_000, unlimited[1]))
        (tmp_path / "in/long").write_text("rain storm forecast " * 5000)
        wait_until(lambda: daemon.get("/readyz") == (503, '{"status":"blocked"}\n'))
        assert daemon.get("/healthz")[0] == 200
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, unlimited)
        daemon.ready()
    assert len(decisions_in(tmp_path)) == 1
    assert [path.stat().st_size for path in tmp_path.glob("out/weather/*")] == [100_000]


def test_a_port_that_was_asked_for_must_be_free(tmp_path, toy_model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        config = directory_config(tmp_path, toy_model, metrics={"port": taken.getsockname()[1]})
        done = router("run", "--config", config, check=False)
    assert done.returncode == 1 and "metrics: cannot listen on port" in done.stderr


def test_workers_need_kafka(tmp_path, toy_model):
    done = router(
        "run", "--config", directory_config(tmp_path, toy_model), "--workers", 2, check=False
    )
    assert done.returncode == 1 and "--workers needs Kafka" in done.stderr
