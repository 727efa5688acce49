"""A model that 2338d1d taught, with its history, `.previous` and `.candidate`. Never rewrite it.

Its topic billing was renamed to money, and a merge of sport into weather waits for approval.
"""

import shutil
import tarfile
from pathlib import Path

import pytest

from tests.support.teaching import Setup

pytestmark = pytest.mark.slow

PREVIOUS, LIVE, CANDIDATE = "1169cb2f", "0a0b6cb3", "65e81a27"


@pytest.fixture
def router(tmp_path, toy_model):
    made = Setup(tmp_path, toy_model, learn={"approve": True})
    with tarfile.open(Path(__file__).with_name("learned-1.tar.xz")) as packed:
        packed.extractall(tmp_path, filter="data")
    shutil.copy(Path(__file__).with_name("corrections-2.jsonl"), made.store.path)
    return made


def topics_after_an_update(router):
    router.configure()
    router.learn(router.folder / "data.jsonl")
    return router.topics


def test_the_versions_are_listed_and_leave_the_learner_nothing_to_do(router):
    assert router.listed() == [(CANDIDATE, "candidate"), (LIVE, "live"), (PREVIOUS, "earlier")]
    with router.versions.changing() as backlog:
        assert not (backlog.is_due or backlog.is_candidate_outdated or backlog.unlearned)


def test_the_candidate_can_be_approved(router):
    router("learn", "--approve")
    assert router.live == CANDIDATE
    assert topics_after_an_update(router) == ["money", "weather"]


def test_the_candidate_can_be_rejected(router):
    assert "Taken back: merge sport weather" in router("learn", "--reject")
    assert topics_after_an_update(router) == ["money", "sport", "weather"]


def test_a_rollback_takes_back_the_rename(router):
    router("learn", "--reject")
    router("learn", "--rollback")
    assert router.live == PREVIOUS
    assert topics_after_an_update(router) == ["billing", "sport", "weather"]
