import json
import subprocess
import sys
from importlib.metadata import version

import pytest
import yaml

from tests.support.commands import router
from tests.support.toy import WORDS, story, write_training_data

pytestmark = pytest.mark.slow

KEYS = "id status topics priority band decided_by rule error words_read model".split()


@pytest.fixture
def data(tmp_path):
    return write_training_data(tmp_path / "toy.jsonl")


def test_train_reports_held_out_quality_and_warns_of_small_topics(data, tmp_path):
    with data.open("a") as file:
        print(json.dumps({"body": "leek soup", "topics": ["[red]food\x1b[2J"]}), file=file)
    done = router("train", data, "--model", tmp_path / "new" / "toy.model")
    assert "Held-out quality (181 messages" in done.stdout
    assert "under 20 examples are unreliable: [red]food\\x1b[2J (1)" in done.stderr


def test_classify_prints_one_decision_a_line_in_input_order(toy_model, tmp_path):
    (lines := tmp_path / "in.jsonl").write_text(
        "".join(json.dumps(story(it)) + "\n" for it in WORDS)
    )
    done = router("classify", "--model", toy_model, lines, "-", input="zebra")
    decisions = [json.loads(line) for line in done.stdout.splitlines()]
    assert all(list(decision) == KEYS for decision in decisions)
    assert [[it["topic"] for it in d["topics"]] for d in decisions] == [*([it] for it in WORDS), []]
    assert list(decisions[0]["topics"][0]) == ["topic", "confidence", "priority", "probability"]


def test_evaluate_takes_the_thresholds(toy_model, data, tmp_path):
    (config := tmp_path / "c.yaml").write_text("skim: {max_words: 0}")
    found = json.loads(
        router("evaluate", "--model", toy_model, "--config", config, data, "--json").stdout
    )
    assert [found[key] for key in ("micro_f1", "macro_f1", "early_share", "words_share")] == [
        1,
        1,
        0,
        1,
    ]
    assert found["topics"]["sport"]["examples"] == 60


def test_words_are_plain_and_lower_case():
    mail = "From: Desk <desk@example.com>\nSubject: =?utf-8?q?Caf=C3=A9?=\n\nOpen TODAY"
    assert router("words", "-", input=mail).stdout.split("\n") == [
        *"desk desk example com café open today".split(),
        "",
    ]


def test_a_missing_model_is_one_line(tmp_path):
    done = router("classify", "--model", tmp_path / "none.model", "-", input="", check=False)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "none.model does not exist" in done.stderr


def test_explain_gives_the_decision_and_the_words_read(toy_model):
    text = story("weather")["body"]
    options = "--model", toy_model, "-"
    found = json.loads(router("explain", *options, "--json", input=text).stdout)
    assert {key: found[key] for key in KEYS} == json.loads(
        router("classify", *options, input=text).stdout
    )
    assert [it["word"] for it in found["words"]] == text.split()[: found["words_read"]]
    assert "Routed to weather" in router("explain", *options, "--html", input=text).stdout
    assert (
        f"Reading stopped at word {found['words_read']} of 30"
        in router("explain", *options, input=text).stdout
    )


def test_inspect_lists_each_topics_own_words(toy_model):
    found = json.loads(router("inspect", "--model", toy_model, "--json").stdout)
    assert {it["topic"]: (it["examples"], set(it["words"])) for it in found["topics"]} == {
        topic: (60, set(words.split())) for topic, words in WORDS.items()
    }
    assert "referee" in router("inspect", "--model", toy_model).stdout


def test_tune_prints_yaml_that_gives_the_quality_it_states(toy_model, data, tmp_path):
    plot, config = tmp_path / "plot.png", tmp_path / "tuned.yaml"
    printed = router("tune", data, "--model", toy_model, "--precision", 0.99, "--plot", plot).stdout
    config.write_text(printed[printed.index("# On 180") :])
    assert set(yaml.safe_load(config.read_text())) == {"skim", "fallback"}
    found = json.loads(
        router("evaluate", "--model", toy_model, "--config", config, data, "--json").stdout
    )
    assert found["precision"] >= 0.99
    assert f"{found['words_share']:.1%} of the words read" in printed
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("command", ["--help", "check"])
def test_quick_commands_load_neither_numba_nor_scikit_learn(command, toy_model, tmp_path):
    (config := tmp_path / "c.yaml").write_text(f"model: {toy_model}\ninput: {{topics: [inbox]}}")
    arguments = [sys.executable, "-X", "importtime", "-m", "router", command]
    done = subprocess.run(
        arguments + ["--config", config] * (command == "check"),
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"numba", "sklearn", "scipy", "matplotlib", "aiokafka"}


@pytest.mark.parametrize("command", ["classify", "explain", "evaluate", "inspect"])
def test_the_model_can_come_from_the_configuration(tmp_path, toy_model, command):
    config = tmp_path / "router.yaml"
    config.write_text(f"model: {toy_model}")
    (data := tmp_path / "data.jsonl").write_text('{"text": "a late goal", "topics": ["sport"]}\n')
    inputs = [] if command == "inspect" else [data]
    assert "sport" in router(command, "--config", config, *inputs).stdout
    refused = router(command, *inputs, check=False)
    assert refused.stderr == "router: give a model by --model, or a --config that names one\n"


def test_version():
    assert router("--version").stdout == f"skim-router {version('skim-router')}\n"


def test_a_usage_error_has_no_traceback():
    refused = router("run", check=False)
    assert refused.returncode == 2
    assert "Missing option '--config'" in refused.stderr and "Traceback" not in refused.stderr
