"""What the sink does to a mailbox, `undo` takes back."""

import json
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta

import pytest

from router.cli.undo import undo
from router.connectors.imap.journal import read_journal
from router.errors import RouterError, TransientError
from tests.support.imap import Filer, mail

pytestmark = pytest.mark.slow

BILL, GOAL, RAIN = mail("billing"), mail("sport"), mail("weather")
LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
RULES = [
    {"name": "hurry", "when": {"header": {"message-id": "*billing-*"}}, "urgent": True},
    {"name": "copy", "when": {"topic": "sport"}, "add": "Fun"},
]


def fill(user):
    user.add("INBOX", BILL, flags=["\\Seen"])
    user.add("INBOX", mail("billing", 1), flags=["\\Flagged", "billing"])
    user.add("INBOX", GOAL, RAIN)
    return user.contents()


@pytest.fixture
def filer(user, toy_model, tmp_path):
    return Filer(user, toy_model, tmp_path, rules=RULES, imap={"keywords": ["topic", "band"]})


@pytest.mark.parametrize("action", ["move", "label"])
def test_every_mail_gets_its_first_folder_and_flags_back(user, filer, action):
    before = fill(user)
    filer.run(action=action)
    assert user.contents() != before
    undo(filer.settings(), LONG_AGO, confirmed=True)
    assert user.contents() == before
    filer.run(action=action)
    filer.run(action=action)
    assert user.contents() == before
    assert filer.corrections() == []


def test_a_preview_changes_nothing(user, filer, capsys):
    fill(user)
    filer.run()
    filed = user.contents()
    undo(filer.settings(), LONG_AGO, confirmed=False)
    assert user.contents() == filed
    said = " ".join(capsys.readouterr().out.split())
    assert "1 sport -> INBOX; copy in Fun removed; marks off" in said
    assert "someone@example.org" in said
    assert "Add --yes" in said


def test_what_the_user_moved_or_deleted_since_is_left(user, filer):
    user.add("INBOX", BILL, RAIN, mail("weather", 1))
    filer.run()
    user.move(BILL, "billing", "Mine")
    user.move(RAIN, "weather", "Trash")
    undo(filer.settings(), LONG_AGO, confirmed=True)
    assert user.mail() == {"INBOX": [mail("weather", 1)], "Mine": [BILL], "Trash": [RAIN]}


def test_only_what_was_filed_since_goes_back(user, filer, capsys):
    user.add("INBOX", BILL)
    filer.run()
    since = datetime.now(UTC)
    user.add("INBOX", RAIN)
    filer.run()
    undo(filer.settings(), since + timedelta(hours=1), confirmed=True)
    assert "Nothing to undo" in capsys.readouterr().out
    undo(filer.settings(), since, confirmed=True)
    assert user.mail() == {"INBOX": [RAIN], "billing": [BILL]}


def test_filing_undone_mail_by_hand_is_a_correction(user, filer):
    user.add("INBOX", BILL)
    filer.run()
    undo(filer.settings(), LONG_AGO, confirmed=True)
    filer.run()
    user.move(BILL, "INBOX", "sport")
    filer.run()
    assert filer.corrections() == [("billing-0@example.org", ["sport"])]


def test_mail_comes_back_from_a_renamed_folder(user, filer):
    before = fill(user)
    filer.run()
    user.client.rename_folder("billing", "Money")
    undo(filer.settings(), LONG_AGO, confirmed=True)
    assert user.contents() == before


@pytest.mark.parametrize("reply", [rb"OK .*(Move|Copy) completed", rb"OK Store", rb"OK Expunge"])
@pytest.mark.parametrize("offers", ["MOVE", "UIDPLUS"])
@pytest.mark.parametrize("cut", ["filing", "undo"])
def test_a_cut_line_is_survived(servers, tap, toy_model, tmp_path, cut, offers, reply):
    user, line = tap(servers[offers])
    filer = Filer(user, toy_model, tmp_path, rules=RULES, address=line.address(user))
    before = fill(user)
    line.cut_at_reply = reply if cut == "filing" else None
    with suppress(RouterError):
        filer.run()
    line.cut_at_reply = reply if cut == "undo" else None
    with suppress(TransientError):
        undo(filer.settings(), LONG_AGO, confirmed=True)
    assert line.cut_at_reply is None
    undo(filer.settings(), LONG_AGO, confirmed=True)
    filer.run()
    assert user.contents() == before
    assert filer.corrections() == []


def test_appended_messages_go_to_the_folder_of_unrouted_mail(user, toy_model, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "bill.eml").write_bytes(BILL)
    (tmp_path / "in" / "item.json").write_text(json.dumps({"body": "rain storm frost"}))
    keys = {"input": {"directory": "in"}, "imap": user.account(), "rules": RULES}
    filer = Filer(user, toy_model, tmp_path, **keys)
    filer.run()
    assert user.contents()["billing"] == {BILL: {"\\Flagged"}}
    undo(filer.settings(), LONG_AGO, confirmed=True)
    filer.run()
    assert {folder: list(it.values()) for folder, it in user.contents().items()} == {
        "INBOX": [set(), set()]
    }
    assert filer.corrections() == []


@pytest.mark.parametrize("offers", ["MOVE", "UIDPLUS"])
def test_a_copy_that_is_all_that_is_left_is_not_removed(servers, tap, toy_model, tmp_path, offers):
    user, _ = tap(servers[offers])
    filer = Filer(user, toy_model, tmp_path, rules=RULES)
    user.add("INBOX", GOAL)
    filer.run()
    user.client.select_folder("INBOX")
    user.client.delete_folder("sport")
    user.client.rename_folder("Fun", "Games")
    filer.run()
    user.client.rename_folder("Games", "sport")
    undo(filer.settings(), LONG_AGO, confirmed=True)
    assert user.mail() == {"INBOX": [GOAL]}


def test_an_unfinished_undo_of_mail_that_has_gone_is_given_up(
    plain_dovecot, tap, toy_model, tmp_path, capsys
):
    user, line = tap(plain_dovecot)
    filer = Filer(user, toy_model, tmp_path, address=line.address(user))
    user.add("INBOX", BILL)
    filer.run()
    line.refusals[rb"UID MOVE"] = [b"NO [NOPERM] Not now"]
    with suppress(RouterError):
        undo(filer.settings(), LONG_AGO, confirmed=True)
    with closing(read_journal(filer.settings())) as journal:
        assert len(journal.with_status("undoing")) == 1
        user.move(BILL, "billing", "Mine")
        undo(filer.settings(), LONG_AGO, confirmed=True)
        assert len(journal.with_status("gone")) == 1
    capsys.readouterr()
    undo(filer.settings(), LONG_AGO, confirmed=True)
    assert capsys.readouterr().out.startswith("Nothing to undo")
    assert user.mail() == {"Mine": [BILL]}


def test_a_change_to_labelling_stops_waiting_moves_but_not_undo(
    plain_dovecot, tap, toy_model, tmp_path
):
    user, line = tap(plain_dovecot)
    filer = Filer(user, toy_model, tmp_path, rules=RULES, address=line.address(user))
    user.add("INBOX", unread := mail("sport", 1))
    user.add("INBOX", GOAL, flags=["\\Seen"])
    line.refusals[rb"UID MOVE"] = [b"NO [NOPERM] Not now"]
    filer.run(leave=["unread"])
    waiting = {"INBOX": [unread, GOAL], "Fun": [GOAL]}
    assert user.mail() == waiting
    filer.run(action="label")
    assert user.mail() == waiting
    undo(filer.settings(), LONG_AGO, confirmed=True)
    assert user.mail() == {"INBOX": [unread, GOAL]}
