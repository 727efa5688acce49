import shutil
import signal

import pytest

from router.connectors.configuration import Settings
from router.daemon.reload import differences, with_reloadable
from tests.support.commands import router, wait_until
from tests.support.daemon import Daemon, decisions_in, directory_config, drop
from tests.support.toy import write_training_data

pytestmark = pytest.mark.slow


def test_only_some_keys_change_without_a_restart():
    written = Settings.model_validate(
        {
            "skim": {"accept": 3},
            "output": {"topic": "new.{topic}", "dead_letter": "dead"},
            "kafka": {"group_id": "other"},
        }
    )
    settings = with_reloadable(Settings(), written)
    assert list(differences(Settings(), settings)) == ["output.topic", "skim.accept"]
    assert list(differences(settings, written)) == ["kafka.group_id", "output.dead_letter"]


@pytest.fixture
def daemon(tmp_path, toy_model):
    """Its files are behind a `current` link, as Kubernetes delivers them."""
    (tmp_path / "v1").mkdir()
    shutil.copy(toy_model, tmp_path / "v1/a.model")
    (tmp_path / "current").symlink_to("v1")
    with Daemon(directory_config(tmp_path, "current/a.model")) as running:
        yield running.ready()


def reloads(daemon, result, count):
    wait_until(lambda: daemon.metric("router_reloads_total", result=result) == count)


def test_settings_reload_and_bad_ones_change_nothing(daemon, tmp_path):
    output = {"directory": "out", "routes": {"sport": "games"}}
    directory_config(tmp_path, "current/a.model", output=output, state="other.state")
    reloads(daemon, "succeeded", 1)
    assert daemon.events("these keys need a restart")[0]["keys"] == ["state"]

    directory_config(tmp_path, "current/a.model", output={**output, "routes": {"sport": "Weather"}})
    reloads(daemon, "failed", 1)
    assert "output.routes.sport" in daemon.events("reload refused")[0]["cause"]
    daemon.process.send_signal(signal.SIGHUP)
    reloads(daemon, "failed", 2)
    assert daemon.metric("router_reload_failed") == 1

    drop(tmp_path, "sport", [1])
    wait_until(lambda: decisions_in(tmp_path))
    assert len(list((tmp_path / "out/games").iterdir())) == 1


def test_a_model_reloads_when_its_link_is_swapped_but_not_when_it_is_damaged(daemon, tmp_path):
    data = write_training_data(tmp_path / "data.jsonl", each=30)
    router("train", data, "--model", tmp_path / "v2/a.model")
    (tmp_path / "next").symlink_to("v2")
    (tmp_path / "next").replace(tmp_path / "current")
    reloads(daemon, "succeeded", 1)
    model = daemon.events("reloaded")[0]["model"]
    assert model != daemon.events("model loaded")[0]["model"]

    (tmp_path / "v2/a.model").write_bytes(b"half a model")
    reloads(daemon, "failed", 1)
    drop(tmp_path, "sport", [1])
    assert wait_until(lambda: decisions_in(tmp_path))[0]["model"] == model
    assert (
        daemon.metric("router_model_info", model=model) == daemon.metric("router_model_info") == 1
    )
