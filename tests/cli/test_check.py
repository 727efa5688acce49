import os
import subprocess
import sys

import pytest

from router.connectors.configuration import ConfigFile
from router.daemon.runtime import check_routing
from router.errors import RouterError
from tests.support.commands import router
from tests.support.daemon import directory_config, write_config

pytestmark = pytest.mark.slow


def test_a_good_file_passes_with_no_compiler_loaded_and_nothing_written(tmp_path, toy_model):
    config = directory_config(tmp_path, toy_model)
    line = [sys.executable, "-X", "importtime", "-m", "router", "check", "--config", config]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "3 topics" in done.stdout and done.stdout.endswith("router.yaml: OK\n")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported and not imported & {"numba", "sklearn", "aiokafka"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "router.yaml"]


@pytest.mark.parametrize("command", ["check", "run"])
def test_mistakes_of_every_kind_come_in_one_report(tmp_path, toy_model, command):
    (config := tmp_path / "router.yaml").write_text(
        f"model: {toy_model}\n"
        "input: {topics: [routed.sport]}\n"
        "output:\n"
        "  max_topic: 1\n"
        "  routes: {biling: finance}\n"
        "topics: {Sport: {skim: {accept: -1}}}\n"
    )
    done = router(command, "--config", config, check=False)
    assert done.returncode == 1
    assert done.stderr.replace(f"router: {config}:", "").splitlines() == [
        "3: output.topic: routed.sport is also an input, so messages would go round for ever",
        "4: output.max_topic: unknown key; did you mean max_topics?",
        "5: output.routes.biling: the model has no such topic; did you mean billing?",
        "6: topics.Sport.skim.accept: must be auto or a number, 0 or more",
        "6: topics.Sport: the model has no such topic; did you mean sport?",
    ]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"model": None}, "model: is required"),
        ({"model": "none.model"}, "none.model does not exist"),
        ({"model": "router.yaml"}, "is not a skim-router model"),
        ({"input": {}}, "input: needs one of"),
        ({"input": {"directry": "in"}}, "did you mean directory?"),
        ({"input": {"directory": "in", "topics": ["a"]}}, "input: has topics and directory"),
        ({"input": {"directory": "none"}}, "input.directory: cannot read"),
        ({"input": {"topics": ["a, b"]}}, "input.topics[0]: is not a legal name"),
        ({"output": {}}, "output: needs one of"),
        ({"output": {"directory": "out", "topic": "a"}}, "output: has topic and directory"),
        ({"output": {"directory": "router.yaml/out"}}, "router.yaml is not a directory"),
        ({"output": {"directory": "in/out"}}, "would be read again"),
        ({"output": {"topic": "a", "atom": True}}, "output.atom: needs output.directory"),
        ({"kafka": {"tls": {"ca_file": "none.pem"}}}, "kafka.tls.ca_file: cannot read"),
        ({"kafka": {"delivery": "exactly_once"}}, "exactly_once needs Kafka as both"),
    ],
)
def test_what_a_daemon_cannot_run_is_one_line(tmp_path, toy_model, keys, expected):
    config = directory_config(tmp_path, **{"model": toy_model, **keys})
    with pytest.raises(RouterError) as refused:
        check_routing(ConfigFile(config))
    assert expected in str(refused.value) and "\n" not in str(refused.value)


def test_a_variables_value_is_never_shown(tmp_path, toy_model):
    config = write_config(
        tmp_path, model=toy_model, input={"topics": "a"}, kafka={"group_id": "${G}"}
    )
    shown = router("check", "--config", config, env={**os.environ, "G": "hunter2"}).stdout
    assert "${G}.unrouted" in shown and "hunter2" not in shown
