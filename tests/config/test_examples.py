import re
import shutil

import pytest

from router.connectors.configuration import ConfigFile, Settings
from router.daemon.runtime import check_forwarding, check_routing
from tests.support.needs import ROOT

MANUAL = (ROOT / "docs/configuration.md").read_text()


def loaded(path):
    environment = dict.fromkeys(re.findall(r"\$\{(\w+)\}", path.read_text()), "x")
    file = ConfigFile(path, environment)
    file.refuse()
    return file


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/*.yaml")), ids=lambda path: path.name)
def test_every_example_loads(path):
    assert loaded(path).settings.model_fields_set - {"state"}


@pytest.mark.parametrize(
    ("name", "destination"), [("router.yaml", "routed.sport"), ("directory.yaml", "sport")]
)
def test_an_example_is_enough_to_run(tmp_path, toy_model, name, destination):
    shutil.copy(ROOT / "config" / name, tmp_path)
    shutil.copy(toy_model, tmp_path / "news.model")
    (tmp_path / "inbox").mkdir()
    assert destination in check_routing(loaded(tmp_path / name)).destinations


def test_the_ingest_example_is_enough_to_run(tmp_path):
    shutil.copy(ROOT / "config" / "ingest.yaml", tmp_path)
    (tmp_path / "inbox").mkdir()
    assert check_forwarding(loaded(tmp_path / "ingest.yaml")) == "inbox"


@pytest.mark.parametrize("name", ["router.yaml", "thresholds.yaml"])
def test_the_values_shown_as_defaults_are_the_defaults(name):
    own = {"model_source", "state", "input"}
    settings = loaded(ROOT / "config" / name).settings
    assert settings.model_dump(exclude=own) == Settings().model_dump(exclude=own)


def test_the_manuals_examples_load(tmp_path):
    blocks = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)
    assert blocks
    for block in blocks:
        (tmp_path / "block.yaml").write_text(block)
        loaded(tmp_path / "block.yaml")
