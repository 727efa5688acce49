"""A daemon resumes from a state file that commit e6b6224 wrote. Never rewrite that file.

It had routed three lines of a watched file, three items of a feed, and one mail of an Inbox.
"""

import gzip
import hashlib
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.commands import router
from tests.support.daemon import decisions_in, write_config
from tests.support.dovecot import Dovecot
from tests.support.imap import mail
from tests.support.toy import story
from tests.support.web import WebServer, toy_feed

pytestmark = pytest.mark.slow


@pytest.fixture
def resume(tmp_path, toy_model):
    """Runs the daemon once, with the input that was at `old` now at `new`."""

    def run(old, new, **keys):
        path = tmp_path / "router.state"
        path.write_bytes(gzip.decompress(Path(__file__).with_name("state-1.gz").read_bytes()))
        with closing(sqlite3.connect(path)) as database, database:
            database.create_function("moved", 1, lambda it: it.replace(old.encode(), new.encode()))
            database.execute(
                "UPDATE entries SET namespace = moved(namespace), key = moved(key),"
                " value = moved(value)"
            )
        config = write_config(tmp_path, model=toy_model, metrics={"port": None}, **keys)
        router("run", "--config", config, "--once")
        return [decision["id"] for decision in decisions_in(tmp_path)]

    return run


def test_a_directory_goes_on_after_the_routed_lines(tmp_path, resume):
    (inbox := tmp_path / "in").mkdir()
    lines = (json.dumps(story("sport", number)) + "\n" for number in range(4))
    (inbox / "stories.jsonl").write_text("".join(lines))
    keys = {"input": {"directory": "in"}, "output": {"directory": "out"}}
    assert resume("/srv/inbox", str(inbox.resolve()), **keys) == ["sport-3"]


def test_a_feed_goes_on_after_the_routed_items_and_atom_keeps_them(tmp_path, resume):
    def key(address):
        return hashlib.sha256(address.encode()).hexdigest()[:32]

    with WebServer() as web:
        address = web.serve("/feed", toy_feed("weather", range(4)))
        routed = resume(
            key("http://127.0.0.1:48043/feed"),
            key(address),
            input={"feeds": {"addresses": [address], "collapse": True}},
            output={"directory": "out", "atom": True},
        )
    assert routed == ["weather-3"]
    (atom,) = (tmp_path / "out").glob("weather.*")
    assert atom.read_text().count("<entry>") == 4


def test_a_mail_that_was_filed_before_stays_in_the_inbox(resume):
    with Dovecot() as server:
        user = server.new_user()
        user.add("INBOX", mail("billing", 0), mail("billing", 1))
        resume(
            "user0@example.org@127.0.0.1:57505",
            user.address.removeprefix("imaps://"),
            input={"imap": user.account()},
            output={"imap": {"dry_run": False}},
            learn={"corrections": "corrections.jsonl"},
        )
        assert user.mail() == {"INBOX": [mail("billing", 0)], "billing": [mail("billing", 1)]}
