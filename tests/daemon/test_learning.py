"""`learn.automatic`: the learner as the daemon's child."""

import json
import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from router.corrections.file import CorrectionsFile
from router.errors import RouterError
from router.model import store
from tests.support.commands import router, wait_until
from tests.support.corrections import correction, particular
from tests.support.daemon import Daemon, decisions_in, directory_config
from tests.support.in_process import command
from tests.support.site import serving

pytestmark = pytest.mark.slow

LEARN = {"corrections": "corrections.jsonl", "automatic": True}


def has_ended(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return True


def test_the_child_learns_comes_back_after_a_kill_and_ends_with_the_daemon(toy_model, tmp_path):
    config = directory_config(tmp_path, shutil.copy(toy_model, tmp_path / "model"), learn=LEARN)
    odd = particular("sport", 1)

    def is_routed_as_corrected():
        count = len(decisions_in(tmp_path))
        (tmp_path / "in" / f"{count}.json").write_text(json.dumps({**odd, "id": str(count)}))
        wait_until(lambda: len(decisions_in(tmp_path)) > count)
        return (tmp_path / "out" / "legal").exists()

    with Daemon(config) as daemon:
        (first,) = wait_until(lambda: daemon.events("learner started"), 180)
        os.kill(first["pid"], signal.SIGKILL)
        CorrectionsFile(tmp_path / "corrections.jsonl").append([correction(odd, "legal")])
        wait_until(lambda: daemon.events("model replaced"), 180)
        wait_until(is_routed_as_corrected)
        second = daemon.events("learner started")[1]
    wait_until(lambda: has_ended(second["pid"]))


def test_a_model_that_records_no_data_is_refused_at_the_start(toy_model, tmp_path):
    store.save(replace(store.load(toy_model), sources=None), tmp_path / "model")
    with pytest.raises(RouterError, match="does not record what it was trained on"):
        command("check", "--config", directory_config(tmp_path, "model", learn=LEARN))


def test_a_single_run_learns_when_it_has_routed(toy_model, tmp_path):
    config = directory_config(tmp_path, shutil.copy(toy_model, tmp_path / "model"), learn=LEARN)
    CorrectionsFile(tmp_path / "corrections.jsonl").append(
        [correction(particular("sport", 1), "legal")]
    )
    router("run", "--config", config, "--once")
    assert "legal" in store.load(tmp_path / "model").topics


def test_the_control_process_keeps_a_learner_running(toy_model, tmp_path):
    model = shutil.copy(toy_model, tmp_path / "model")
    config = directory_config(tmp_path, model, learn=LEARN, serve={"port": 0})
    with serving("serve", "--config", config, log=tmp_path / "serve.log"):
        CorrectionsFile(tmp_path / "corrections.jsonl").append(
            [correction(particular("sport", 1), "legal")]
        )
        wait_until(lambda: "legal" in store.load(model).topics, 180)
