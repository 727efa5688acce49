"""The commands, and a daemon that reads a folder, on framed records in files."""

import json

import pytest
from typer.testing import CliRunner

from router.cli.app import build
from router.connectors.configuration import load
from router.daemon.service import drain
from router.errors import RouterError
from router.model import store
from tests.support.daemon import decisions_in, directory_config
from tests.support.registry import STORY_AVRO, framed
from tests.support.toy import story

pytestmark = pytest.mark.slow

# A text that would be cut up, were the record taken for a file of text.
TABLE = story("billing") | {"title": "id,title,body\r1,invoice,refund\r2,payment,overdue\n"}


@pytest.fixture
def config(registry, tmp_path, toy_model):
    path = directory_config(tmp_path, toy_model, schema_registry={"url": registry.url})
    write = registry.avro(STORY_AVRO)
    for name, value in {"a": write(story("sport")), "b": write(TABLE), "c": framed(9, b"")}.items():
        (tmp_path / "in" / name).write_bytes(value)
    return path


def run(*arguments):
    return CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False).stdout


def routed(config):
    settings = load(config)
    drain(settings, store.load(settings.model))
    return sorted(decisions_in(config.parent), key=lambda it: it["id"])


def test_classify_and_the_daemon_decide_alike(config):
    inbox = config.parent / "in"
    found = list(map(json.loads, run("classify", "--config", config, inbox).splitlines()))
    outcomes = [it["error"] or it["topics"][0]["topic"] for it in found]
    assert outcomes == ["sport", "billing", "unknown_schema"]
    originals = sorted(path.read_bytes() for path in inbox.iterdir())
    assert routed(config) == sorted(found, key=lambda it: it["id"])
    assert sorted(it.read_bytes() for it in config.parent.glob("out/*/[!.]*")) == originals
    assert story("sport")["title"] in run("tail", "--config", config, "--once")


def test_explain_words_and_check_against(config):
    inbox = config.parent / "in"
    assert json.loads(run("explain", "--json", "--config", config, inbox / "a"))["id"] == "sport-0"
    assert (
        run("words", "--config", config, inbox / "a").split()[:3] == story("sport")["title"].split()
    )
    with config.open("a") as file:
        file.write("rules: [{name: all, when: {field: {id: sport-0}}, force: weather}]\n")
    assert "1 of 3 messages" in run("check", "--config", config, "--against", inbox)
    with pytest.raises(RouterError, match="the schema registry has no schema 9"):
        run("explain", "--config", config, inbox / "c")


def test_a_command_says_that_the_registry_is_down(config, registry):
    registry.fault = 503, {}, b""
    assert run("check", "--config", config).endswith("OK\n")
    for command in ("classify", config.parent / "in"), ("check", "--connect"):
        with pytest.raises(RouterError, match="answers 503"):
            run(*command, "--config", config)


def test_an_enriched_output_is_the_records_json_and_a_batch_is_split(registry, tmp_path, toy_model):
    output = {"directory": "out", "value": "enriched"}
    keys = {"schema_registry": {"url": registry.url}, "output": output}
    config = directory_config(tmp_path, toy_model, **keys)
    stories = [story("sport", 1), story("weather", 2), story("billing", 3)]
    (tmp_path / "in/one").write_bytes(registry.avro(STORY_AVRO)(stories[0]))
    batch = registry.avro({"type": "array", "items": STORY_AVRO}, "batches")
    (tmp_path / "in/two").write_bytes(batch(stories[1:]))
    assert len(routed(config)) == 3
    for each in stories:
        [path] = (tmp_path / "out" / each["id"].partition("-")[0]).glob("[!.]*")
        found = json.loads(path.read_bytes())
        assert found.pop("router")["id"] == each["id"] and found == each
