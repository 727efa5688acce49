"""Mail that the user moves into the Inbox stays there."""

import os
import shutil
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.imap import Filer, mail
from tests.support.in_process import command

pytestmark = pytest.mark.slow

BILL, GOAL, RAIN = mail("billing"), mail("sport"), mail("weather")


def ago(**span):
    return datetime.now(UTC) - timedelta(**span)


@pytest.mark.parametrize("folder", ["Junk", "Archive", "Mine"])
@pytest.mark.parametrize(("server", "age"), [("MOVE", 10), ("UIDPLUS", 600)])
def test_it_stays_while_new_mail_is_filed(servers, tap, toy_model, tmp_path, folder, server, age):
    """Only the first server tells when a mail reached its folder."""
    user, _ = tap(servers[server])
    router = Filer(user, toy_model, tmp_path)
    user.add("INBOX", RAIN, msg_time=ago(days=30))
    user.add(folder, BILL, msg_time=ago(seconds=age))
    router.run()
    user.move(BILL, folder, "INBOX", keep=True)
    user.add("INBOX", GOAL)
    router.run()
    assert user.mail() == {folder: [BILL], "INBOX": [BILL], "sport": [GOAL], "weather": [RAIN]}
    assert "left (you moved it here)" in command("tail", "--config", router.config, "--once")
    assert router.corrections() == []


def test_it_is_filed_on_request_and_from_any_other_folder(user, toy_model, tmp_path):
    user.add("Archive", BILL, GOAL, msg_time=ago(days=1))
    user.add("To sort")
    for raw, folder, keys in (
        (BILL, "INBOX", {"imap": {"file_moved_in": True}}),
        (GOAL, "To sort", {"address": f"{user.address}/To sort"}),
    ):
        Filer(user, toy_model, tmp_path, **keys).run()
        user.move(raw, "Archive", folder)
        Filer(user, toy_model, tmp_path, **keys).run()
    assert user.mail() == {"billing": [BILL], "sport": [GOAL]}


@pytest.mark.parametrize("restored", ["router.state", "router.state*"])
def test_it_stays_after_a_backup_is_restored(user, toy_model, tmp_path, restored):
    router = Filer(user, toy_model, tmp_path)
    user.add("INBOX", RAIN)
    router.run()
    (backup := tmp_path / "backup").mkdir()
    for path in tmp_path.glob(restored):
        shutil.copy(path, backup)
    user.add("INBOX", BILL, msg_time=ago(seconds=-1))
    router.run()
    if restored != "router.state":
        time.sleep(4)  # with no journal to ask, only the server's dates tell
    user.move(BILL, "billing", "INBOX")
    user.add("INBOX", GOAL)
    shutil.copytree(backup, tmp_path, dirs_exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() + 3600)
        router.run()
    assert user.mail() == {"INBOX": [BILL], "sport": [GOAL], "weather": [RAIN]}


def test_mail_that_was_read_while_the_router_was_stopped_is_filed(user, toy_model, tmp_path):
    """Another program delivers it, so Dovecot takes the file's last change for its save date."""
    router = Filer(user, toy_model, tmp_path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda now=time.time: now() - 3600)
        router.run()
    (delivered := user.maildir / "new" / "1.delivered").write_bytes(BILL)
    os.utime(delivered, (time.time() - 1800,) * 2)
    user.server.hand_over(user.maildir)
    user.client.select_folder("INBOX")
    user.client.add_flags([1], ["\\Seen"])
    router.run()
    assert user.mail() == {"billing": [BILL]}
