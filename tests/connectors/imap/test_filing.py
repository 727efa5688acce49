"""Marks, sparing, copies, renamed folders and passing faults, through the whole pipeline."""

import re
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from router.connectors.imap.connection import Connection
from router.connectors.imap.connector import Account
from router.connectors.imap.journal import read_journal
from router.connectors.imap.moving import keyword
from router.errors import TransientError
from tests.support.imap import Filer, mail
from tests.support.in_process import command

pytestmark = pytest.mark.slow

BILL, GOAL, RAIN = mail("billing"), mail("sport"), mail("weather")
FROM_THE_BOSS = {"name": "boss", "when": {"header": {"message-id": "*billing-*"}}}


@pytest.fixture
def filer(user, toy_model, tmp_path):
    return lambda **keys: Filer(user, toy_model, tmp_path, **keys)


@pytest.mark.parametrize("action", [{"urgent": True}, {"priority": "high"}])
@pytest.mark.parametrize(("leave", "folder"), [([], "billing"), (["urgent"], "INBOX")])
def test_urgent_mail_is_flagged_and_may_stay(user, filer, action, leave, folder):
    user.add("INBOX", BILL, GOAL)
    for _ in range(2):
        filer(rules=[FROM_THE_BOSS | action]).run(leave=leave)
    assert user.contents() == {folder: {BILL: {"\\Flagged"}}, "sport": {GOAL: set()}}


def test_our_own_flag_does_not_spare_a_mail(user, filer):
    user.add("INBOX", BILL)
    filer(rules=[FROM_THE_BOSS | {"urgent": True}]).run(leave=["flagged"])
    assert user.contents() == {"billing": {BILL: {"\\Flagged"}}}


def test_labelling_moves_nothing(user, filer):
    user.add("INBOX", BILL)
    rule = FROM_THE_BOSS | {"priority": "low", "add": "To do"}
    filer(rules=[rule]).run(action="label", keywords=["topic", "band"])
    assert user.contents() == {"INBOX": {BILL: {"billing", "To_do", "priority-low"}}}


def test_topics_become_distinct_keywords_that_are_never_flags(user):
    topics = ["\\Deleted", "$Junk", "Büro/税", "a(b)", "a[b]", "NIL", "2024", "x" * 80, "*"]
    user.add("INBOX", BILL, flags=list(map(keyword, topics)))
    flags = user.contents()["INBOX"][BILL]
    assert len(flags) == len(topics)
    assert not any(flag.startswith(("\\", "$")) for flag in flags)


def test_spared_mail_is_filed_once_the_reason_has_gone(user, filer):
    old = datetime.now(UTC) - timedelta(days=2)
    user.add("INBOX", BILL, flags=["\\Seen", "\\Flagged"], msg_time=old)
    user.add("INBOX", GOAL, msg_time=old)
    user.add("INBOX", RAIN, flags=["\\Seen"])
    user.add("INBOX", mail("sport", 1), flags=["\\Seen"], msg_time=old)
    router = filer(imap={"leave": ["flagged", "unread", "recent"]})
    router.run()
    assert user.mail() == {"INBOX": [BILL, GOAL, RAIN], "sport": [mail("sport", 1)]}
    user.client.select_folder("INBOX")
    user.client.set_flags([2], ["\\Seen"])
    user.move(BILL, "INBOX", "billing")
    router.run(recent_hours=1e-6)
    assert user.mail() == {"billing": [BILL], "sport": [mail("sport", 1), GOAL], "weather": [RAIN]}


def test_a_rule_that_adds_a_topic_makes_a_copy_that_is_no_correction(user, filer):
    user.add("INBOX", BILL)
    router = filer(rules=[FROM_THE_BOSS | {"add": "Boss"}])
    router.run()
    router.run()
    assert user.mail() == {"Boss": [BILL], "billing": [BILL]}
    assert router.corrections() == []


@pytest.mark.parametrize("learn", [{}, {"corrections": "corrections.jsonl"}])
def test_a_renamed_folder_is_followed(user, filer, learn):
    router = filer(learn=learn)
    for number, (old, new) in enumerate([("billing", "Money"), ("Money", "Home.Geld")]):
        user.add("INBOX", mail("billing", number))
        router.run()
        user.client.rename_folder(old, new)
    user.add("INBOX", mail("billing", 2))
    router.run()
    router.run()
    assert user.mail() == {"Home.Geld": [mail("billing", number) for number in range(3)]}
    assert router.corrections() == []


def test_a_move_into_a_renamed_folder_teaches_its_topic(user, filer):
    user.add("INBOX", BILL, GOAL)
    router = filer()
    router.run()
    user.client.rename_folder("billing", "Money")
    user.move(GOAL, "sport", "Money")
    router.run()
    assert router.corrections() == [("sport-0@example.org", ["billing"])]


@pytest.mark.parametrize("learn", [{}, {"corrections": "corrections.jsonl"}])
@pytest.mark.parametrize("way", ["delete", "trash", "rename and delete"])
def test_a_deleted_folder_retires_its_topic_until_it_is_made_again(user, filer, learn, way):
    router = filer(learn=learn, imap={"leave": "flagged"})
    user.add("INBOX", BILL)
    user.add("INBOX", waiting := mail("billing", 1), flags=["\\Flagged"])
    router.run()
    if way == "rename and delete":
        user.client.rename_folder("billing", "Money")
        router.run()
    if way == "trash":
        user.client.rename_folder("billing", "Trash.billing")
    else:
        user.client.delete_folder("billing" if way == "delete" else "Money")
    user.add("INBOX", mail("billing", 2), GOAL)
    router.run(leave=[])
    assert {"billing", "Money"}.isdisjoint(user.folders())
    assert (user.mail()["INBOX"], user.mail()["sport"]) == ([waiting, mail("billing", 2)], [GOAL])
    assert command("tail", "--config", router.config, "--once").count("folder was deleted") == 2
    user.add("billing")
    user.add("INBOX", mail("billing", 3))
    router.run()
    assert (user.mail()["billing"], router.corrections()) == ([mail("billing", 3)], [])


def test_a_deleted_folder_gets_no_copy(user, filer):
    router = filer(rules=[FROM_THE_BOSS | {"add": "Boss"}])
    user.add("Boss")
    router.run()
    user.client.delete_folder("Boss")
    user.add("INBOX", BILL)
    router.run()
    assert (user.mail(), "Boss" in user.folders()) == ({"billing": [BILL]}, False)


def test_a_dry_run_prints_senders_and_subjects_and_logs_none(user, filer, capsys, logs):
    user.add("INBOX", BILL, GOAL.replace(b"Subject: ", b"Subject: \x1b[2J"))
    user.add("INBOX", RAIN, flags=["\\Flagged"])
    before = user.contents()
    filer(rules=[FROM_THE_BOSS | {"urgent": True}]).run(dry_run=True, leave="flagged")
    printed = capsys.readouterr().out
    subject = re.search(rb"Subject: (.*)\r", BILL)[1].decode()
    assert f"someone@example.org {subject} billing; flagged" in " ".join(printed.split())
    assert "weather when no longer flagged" in printed
    assert "1  would move to sport (new)" in printed
    assert "\x1b" not in printed
    assert subject not in str(logs)
    assert user.contents() == before


def test_tail_shows_what_went_where_and_why(user, filer):
    user.add("INBOX", BILL, GOAL)
    router = filer(rules=[FROM_THE_BOSS | {"urgent": True}])
    router.run()
    bill, goal = map(
        str.split, command("tail", "--config", router.config, "--once").splitlines(), "\t\t"
    )
    assert bill[3:7] == ["billing", "rule: boss", "billing-0@example.org", "someone@example.org"]
    assert (bill[8], goal[8]) == ("moved to billing; flagged", "moved to sport")


@pytest.mark.parametrize(
    "refusal",
    [
        b"NO [LIMIT] UID MOVE Rate limit hit.",
        b"BAD User is authenticated but not connected.",
        b"NO Something that no other server says",
    ],
)
def test_mail_that_was_refused_is_filed_later(plain_dovecot, tap, toy_model, tmp_path, refusal):
    user, line = tap(plain_dovecot)
    user.add("INBOX", BILL)
    line.refusals[rb"UID MOVE"] = [refusal]
    for _ in range(2):
        Filer(user, toy_model, tmp_path, address=line.address(user)).run()
    assert line.refusals == {rb"UID MOVE": []}
    assert user.mail() == {"billing": [BILL]}


def test_logins_that_are_turned_away_grow_rarer(plain_dovecot, tap, monkeypatch):
    user, line = tap(plain_dovecot)
    line.refusals[rb"AUTHENTICATE"] = [b"NO Too many login failures, try again later"] * 100
    account = Account(**user.account(address=line.address(user)))
    connections = [Connection(account) for _ in range(3)]
    for second in range(45):
        monkeypatch.setattr(time, "monotonic", lambda now=second: 1e6 + now)
        for connection in connections:
            with pytest.raises(TransientError, match="Too many"), connection.command("look"):
                pass
    assert len(line.refusals[rb"AUTHENTICATE"]) == 100 - 4  # at 0, 5, 15 and 35 seconds


def test_old_mail_is_forgotten_unless_it_is_still_in_the_inbox(user, filer, monkeypatch):
    user.add("INBOX", BILL, GOAL)
    router = filer(rules=[FROM_THE_BOSS | {"forbid": "*"}])
    router.run()
    router.run()
    kept = {"routed": 2, "trails": 1}
    assert {name: router.state_entries(f"imap/{name}/") for name in kept} == kept
    monkeypatch.setattr("router.connectors.imap.journal.LONGEST_SECONDS", -10)
    router.run()
    router.run()  # the watcher forgets what the journal has forgotten
    assert [router.state_entries(f"imap/{name}/") for name in kept] == [1, 0]
    with closing(read_journal(router.settings())) as journal:
        assert journal.with_status("moved", "left") == []
