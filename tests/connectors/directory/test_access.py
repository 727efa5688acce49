"""A routed copy is never more open than its original."""

import os
import stat

import pytest

from router.connectors.configuration import load
from router.connectors.directory.connector import DirectoryConnector
from router.connectors.directory.layout import Access, copy_mode
from router.daemon.service import drain
from router.model import store
from router.pipeline.envelope import Envelope, Outgoing
from tests.support.daemon import decision, directory_config, drop
from tests.support.in_process import command


@pytest.fixture
def shared(tmp_path):
    """An output folder that a group, such as a web server's, may read."""
    before = os.umask(0o002)
    (tmp_path / "out").mkdir()
    (tmp_path / "out").chmod(0o2770)
    yield tmp_path / "out"
    os.umask(before)


def modes(folder, pattern):
    return [stat.S_IMODE(path.stat().st_mode) for path in folder.glob(pattern)]


def run(config):
    settings = load(config)
    drain(settings, store.load(settings.model))


@pytest.mark.parametrize(
    ("original", "is_same_group", "copy"),
    [(0o660, True, 0o660), (0o640, True, 0o640), (0o660, False, 0o600), (0o664, False, 0o640)],
)
def test_a_group_gets_only_the_rights_that_it_had(shared, original, is_same_group, copy):
    access = Access(original, shared.stat().st_gid + (not is_same_group))
    assert copy_mode(shared, [access]) == copy
    assert copy_mode(shared.parent, [access]) == 0o600


@pytest.mark.slow
def test_private_mail_stays_private_in_copies_feeds_and_corrections(shared, toy_model, tmp_path):
    keys = {"output": {"directory": "out", "atom": True}, "learn": {"corrections": "c.jsonl"}}
    config = directory_config(tmp_path, toy_model, **keys)
    for topic, mode in ("billing", 0o600), ("sport", 0o644):
        drop(tmp_path, topic, [1])
        (tmp_path / f"in/{topic}-1.json").chmod(mode)
    run(config)
    assert modes(shared, "billing/*") + modes(shared, "billing.atom") == [0o600, 0o600]
    assert modes(shared, "sport/*") + modes(shared, "sport.atom") == [0o640, 0o640]
    command("correct", "billing-1", "--topic", "weather", "--config", config)
    run(config)
    assert modes(shared, "weather/*") + modes(shared, "weather.atom") == [0o600, 0o600]
    assert modes(shared, "billing.atom") == [0o660]


async def test_a_reviewers_copy_is_as_private_as_the_stored_one(shared, toy_model, tmp_path):
    settings = load(directory_config(tmp_path, toy_model))
    connector = DirectoryConnector(settings, is_source=False, is_sink=True)
    for topic in "billing", "sport":
        made = decision("m1", **{topic: 0.5})
        await connector.resend([Outgoing(topic, Envelope(b"x", "", 0), b"x", made, made.topics[0])])
        next(shared.glob("billing/*")).chmod(0o600)
    assert modes(shared, "sport/*") == [0o600]
