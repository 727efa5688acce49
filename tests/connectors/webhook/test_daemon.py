"""A slow receiver, and a daemon that is stopped or killed on the way."""

import json
import signal
import time

import pytest

from tests.support.commands import wait_until
from tests.support.daemon import Daemon, write_config
from tests.support.toy import story

pytestmark = pytest.mark.slow

STORIES = [json.dumps(story("sport", number)) for number in range(40)]


def posted(receiver):
    return [request.json["decision"]["id"] for request in receiver.requests]


def run_until(receiver, config, count, how):
    with Daemon(config) as daemon:
        wait_until(lambda: len(set(posted(receiver))) >= count, timeout=180)
        daemon.stop(how)


@pytest.fixture
def configure(receiver, toy_model, tmp_path):
    receiver.answer = lambda _: time.sleep(0.2) or 200
    (tmp_path / "in").mkdir()
    (tmp_path / "in/stories.jsonl").write_text("\n".join(STORIES))
    plain = {"input": {"directory": "in"}, "output": {"webhook": {"url": receiver.url}}}
    return lambda **keys: write_config(
        tmp_path, model=toy_model, metrics={"port": 0}, **plain | keys
    )


def test_a_stop_repeats_nothing_and_a_kill_little(receiver, configure):
    config = configure()
    run_until(receiver, config, 5, signal.SIGTERM)
    stopped_at = len(posted(receiver))
    assert stopped_at < 20
    run_until(receiver, config, 30, signal.SIGKILL)
    assert len(set(posted(receiver))) == len(posted(receiver))
    run_until(receiver, config, 40, signal.SIGTERM)
    assert len(posted(receiver)) <= 40 + 10  # a batch is two seconds' worth


def test_a_batch_that_a_stop_cuts_short_is_resumed(receiver, configure, tmp_path):
    """A priority window is one batch, however slow the receiver."""
    config = configure(priority={"window_ms": 2000})
    receiver.answer = lambda _: (
        200 if len(receiver.requests) <= 10 else (503, {"Retry-After": "99"})
    )
    run_until(receiver, config, 11, signal.SIGTERM)
    receiver.answer = lambda _: 200
    run_until(receiver, config, 40, signal.SIGTERM)
    assert len(posted(receiver)) == 40 + 1
    assert not list(tmp_path.glob("*.spool/*"))
