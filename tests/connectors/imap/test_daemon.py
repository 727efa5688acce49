"""`router` as a process, against a server, with both killed."""

import json

import pytest

from tests.support.commands import router, wait_until
from tests.support.daemon import Daemon, write_config
from tests.support.dovecot import PASSWORD
from tests.support.imap import mail
from tests.support.toy import WORDS

pytestmark = pytest.mark.slow


def test_kills_of_router_and_server_leave_each_mail_once_in_its_folder(user, toy_model, tmp_path):
    config = write_config(
        tmp_path,
        model=toy_model,
        input={"imap": user.account(poll_seconds=0.5)},
        output={"imap": {"dry_run": False}},
        learn={"corrections": "corrections.jsonl"},
        metrics={"port": 0},
    )
    expected = {topic: [] for topic in WORDS}

    def deliver(count):
        for topic, mails in expected.items():
            mails += [mail(topic, len(mails) + number) for number in range(count)]
            user.add("INBOX", *mails[-count:])

    def waiting():
        return user.client.folder_status("INBOX")[b"MESSAGES"]

    deliver(250)
    with Daemon(config):  # killed on leaving, with its first batch partly moved
        wait_until(lambda: waiting() < 750, timeout=180)
    with Daemon(config) as daemon:
        daemon.ready()
        deliver(20)
        user.server.kill()
        wait_until(lambda: daemon.get("/readyz")[0] != 200)
        user.server.start()
        deliver(5)
        wait_until(lambda: waiting() == 0)
        assert {folder: sorted(mails) for folder, mails in user.mail().items()} == {
            topic: sorted(mails) for topic, mails in expected.items()
        }
        user.move(mail("sport"), "sport", "weather")
        wait_until(lambda: daemon.metric("router_imap_corrections_total"))
        assert daemon.metric("router_imap_filed_total", outcome="moved") >= 15
        assert daemon.stop() == 0
    (stored,) = map(json.loads, (tmp_path / "corrections.jsonl").read_text().splitlines())
    assert (stored["id"], stored["topics"]) == ("sport-0@example.org", ["weather"])
    assert PASSWORD[:4] not in json.dumps(daemon.events(""), ensure_ascii=False)


def test_ingest_forwards_a_mailbox_and_leaves_it_as_it_is(user, tmp_path):
    mails = [mail(topic) for topic in WORDS]
    user.add("INBOX", *mails)
    keys = {"output": {"directory": "out"}, "metrics": {"port": 0}}
    config = write_config(tmp_path, input={"imap": user.account()}, **keys)
    router("ingest", "--config", config, "--once")
    assert sorted(path.read_bytes() for path in (tmp_path / "out").iterdir()) == mails
    assert user.mail() == {"INBOX": mails}


def test_a_dry_run_from_a_directory_leaves_everything_for_the_real_run(user, toy_model, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "one.eml").write_bytes(mail("sport"))
    for dry_run, folders in (True, []), (False, ["sport"]):
        config = write_config(
            tmp_path,
            model=toy_model,
            input={"directory": "in"},
            output={"imap": user.account(dry_run=dry_run)},
            metrics={"port": 0},
        )
        router("run", "--config", config, "--once")
        assert list(user.mail()) == folders
