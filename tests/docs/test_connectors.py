import shutil

import pytest

from tests.docs.pages import Page
from tests.support.needs import ROOT


@pytest.mark.slow
def test_the_example_adds_a_sink_by_changing_one_file(tmp_path, toy_model):
    # With the toy model trained, the copy brings the compiled kernels along.
    shutil.copytree(ROOT / "router", tmp_path / "router")
    Page("connectors.md", tmp_path).follow()

    changed = [
        str(path.relative_to(ROOT))
        for path in ROOT.glob("router/**/*.py")
        if path.read_bytes() != (tmp_path / path.relative_to(ROOT)).read_bytes()
    ]
    assert changed == ["router/connectors/registry.py"]
    lists = {path.stem: path.read_text().split() for path in (tmp_path / "lists").iterdir()}
    assert {"router.dead-letter", "billing", "travel"} <= lists.keys()
    assert sum(map(len, lists.values())) >= 15
