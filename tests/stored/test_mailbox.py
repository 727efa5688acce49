"""A daemon resumes from what commit 2338d1d kept of a mailbox. Never rewrite that archive.

It holds Dovecot's Maildir of model-written mail, a state file with a memory of recent messages,
and a journal. e6b6224 had filed billing-0. Then billing-1 was flagged, filed and copied to Boss;
sport-0, sport-1 and weather-0 were filed; weather-1 was flagged by the user, and waits; and
weather-2 was appended. The user moved sport-1 to weather, and renamed sport to Games.
"""

import shutil
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from router.connectors.configuration import Settings
from router.pipeline.envelope import Envelope, Outgoing
from router.storage.state import State
from router.training.datasets.imap import load_imap
from tests.support.dovecot import Dovecot
from tests.support.imap import Filer, mail, writing
from tests.support.in_process import command

pytestmark = pytest.mark.slow

ACCOUNT = "user0@example.org@127.0.0.1:43957"
COLUMNS = {
    "router.state": {"entries": ["namespace", "key", "value"]},
    "router.state.journal": {"filings": ["account", "key", "filing"], "folders": ["account"]},
}


@pytest.fixture
def user(tmp_path, monkeypatch):
    monkeypatch.setattr("router.connectors.imap.journal.LONGEST_SECONDS", 10**10)
    with tarfile.open(Path(__file__).with_name("mailbox-1.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    with Dovecot() as server:
        person = server.new_user()
        person.maildir.parent.mkdir(exist_ok=True)
        shutil.move(tmp_path / "Maildir", person.maildir)
        server.hand_over(person.maildir.parent)
        change_account(tmp_path, person.address.removeprefix("imaps://"))
        yield person
        person.leave()


def change_account(folder, account):
    """Its name holds the server's port."""

    def changed(it):
        names = (ACCOUNT, account) if isinstance(it, str) else (ACCOUNT.encode(), account.encode())
        return it.replace(*names)

    for file, tables in COLUMNS.items():
        with closing(sqlite3.connect(folder / file)) as database, database:
            database.create_function("changed", 1, changed)
            for table, columns in tables.items():
                changes = ", ".join(f"{it} = changed({it})" for it in columns)
                database.execute(f"UPDATE {table} SET {changes}")


@pytest.fixture
def filer(user, toy_model, tmp_path):
    return Filer(user, toy_model, tmp_path, imap={"leave": "flagged"}, threads={"follow": True})


def test_nothing_is_done_twice_and_what_was_begun_goes_on(user, filer):
    before = user.contents()
    filer.run()
    assert (user.contents(), filer.corrections()) == (before, [])
    assert [filer.state_entries(f"imap/{it}/") for it in ("filed", "appended")] == [0, 0]
    user.add("INBOX", mail("sport", 2))
    user.move(mail("billing", 0), "billing", "INBOX")
    filer.run(leave=[])
    assert mail("sport", 2) in user.mail()["Games"]
    assert mail("weather", 1) in user.mail()["weather"]
    assert user.mail()["INBOX"] == [mail("billing", 0)]
    assert filer.corrections() == [("billing-0@example.org", [])]


def test_its_filings_can_be_undone(user, filer):
    filer.settings()
    command("undo", "--config", filer.config, "--since", "earliest", "--yes")
    found = user.contents()
    assert found["INBOX"][mail("billing", 1)] == set()
    elsewhere = {name: [*mails] for name, mails in found.items() if name != "INBOX"}
    assert elsewhere == {"billing": [mail("billing", 0)], "weather": [mail("sport", 1)]}


def test_training_learns_only_what_the_user_filed(user, filer):
    examples = load_imap(user.address, filer.settings()).examples
    assert [(it.message.id, it.topics) for it in examples] == [
        ("sport-1@example.org", ("weather",))
    ]


def test_a_reply_follows_a_remembered_thread(user, filer):
    reply = b"In-Reply-To: <billing-1@example.org>\r\n" + mail("weather", 3)
    user.add("INBOX", reply)
    filer.run()
    assert reply in user.mail()["billing"]


async def test_an_appended_mail_is_not_appended_again(user, tmp_path):
    keys = {"input": {"directory": "in"}, "output": {"imap": user.account(dry_run=False)}}
    before, raw = user.mail()["weather"], mail("weather", 2)
    with State(tmp_path / "router.state") as state:
        async with writing(Settings.model_validate(keys), state) as sink:
            await sink.publish([Outgoing("weather", Envelope(raw, "a.eml", 0), raw, None, None)])
    assert user.mail()["weather"].count(raw) == before.count(raw) == 1
