import uuid

import pytest
from hypothesis import settings

from tests.support.commands import router
from tests.support.toy import write_training_data

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_state_home(tmp_path_factory, monkeypatch):
    """A router that files a mailbox leaves a link to its journal there."""
    home = tmp_path_factory.getbasetemp() / "state-homes" / uuid.uuid4().hex
    monkeypatch.setenv("XDG_STATE_HOME", str(home))


@pytest.fixture(scope="session")
def toy_model(tmp_path_factory):
    """The path of a model that knows the topics in `tests.support.toy`."""
    folder = tmp_path_factory.mktemp("toy")
    router("train", write_training_data(folder / "toy.jsonl"), "--model", folder / "toy.model")
    return folder / "toy.model"
