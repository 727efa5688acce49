"""Model-written messages, wrapped as real mail is, and the demo's model."""

import json
from pathlib import Path

import pytest

from router import Model
from router.cli.demo.tour import TRAINING
from router.cli.init.configuration import ready_rules
from tests.support.in_process import command
from tests.support.models import topics_of

pytestmark = pytest.mark.slow

DESK = Path(__file__).parent / "desk"
CASES = json.loads((DESK / "expected.json").read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    command("train", TRAINING, "--model", folder / "demo.model")
    (folder / "rules.yaml").write_text(ready_rules())
    return folder


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_a_message_goes_by_what_its_sender_wrote(folder, case):
    config = folder / "rules.yaml" if case.get("with_ready_rules") else None
    decision = Model.load(folder / "demo.model", config).classify(
        (DESK / case["file"]).read_bytes()
    )
    assert topics_of(decision) == [case["topic"]]
