import pytest

from router.connectors.configuration import load
from router.pipeline.decider import Decider


@pytest.fixture
def ruled(toy_model, tmp_path):
    """From rules, each the YAML after its name, to a function that decides one message."""

    def build(*rules, more=""):
        lines = (f"  - {{name: r{number}, {rule}}}\n" for number, rule in enumerate(rules, 1))
        path = tmp_path / "router.yaml"
        path.write_text(f"{more}\nrules:\n{''.join(lines)}")
        decider = Decider.load(toy_model, load(path))
        return lambda raw: decider.decide([raw]).decisions[0]

    return build
