"""The commands that read a mailbox: by address, by Message-ID, and to learn from it."""

import json

import pytest

from router.errors import RouterError
from router.model import store
from tests.support.imap import Filer, mail
from tests.support.in_process import command

pytestmark = pytest.mark.slow

BILL, GOAL = mail("billing"), mail("sport")


@pytest.fixture
def filer(user, toy_model, tmp_path):
    rule = {"name": "games", "when": {"header": {"Message-ID": "<sport-*"}}, "force": "weather"}
    filer = Filer(user, toy_model, tmp_path, rules=[rule])
    filer.settings()
    return filer


def test_classify_reads_the_inbox_or_a_named_folder_and_changes_nothing(user, filer):
    user.add("INBOX", BILL)
    user.add("Old", mail("weather"))
    before = user.contents()
    printed = command("classify", user.address, f"{user.address}/Old", "--config", filer.config)
    decisions = map(json.loads, printed.splitlines())
    assert [it["topics"][0]["topic"] for it in decisions] == ["billing", "weather"]
    assert user.contents() == before


def test_check_against_a_mailbox_sees_headers_and_takes_folders_as_labels(user, filer):
    user.add("billing", BILL)
    user.add("sport", GOAL)
    printed = command("check", "--config", filer.config, "--against", user.address)
    assert "1 of 2 messages" in printed
    assert "topic: sport -> weather (0 better, 1 worse)" in printed


@pytest.mark.parametrize("name", ["billing-0@example.org", "<billing-0@example.org>"])
def test_explain_and_correct_take_a_message_id(user, filer, name):
    user.add("INBOX", BILL.replace(b"<billing", b"<re-billing"))
    user.add("Somewhere.Else", BILL)
    explained = json.loads(command("explain", name, "--json", "--config", filer.config))
    assert (explained["id"], explained["topics"][0]["topic"]) == (name.strip("<>"), "billing")
    command("correct", name, "--topic", "sport", "--config", filer.config)
    assert filer.corrections() == [("billing-0@example.org", ["sport"])]


@pytest.mark.parametrize("name", ["illing-0@example.org", 'a"\r\nb LOGOUT@x', "é@example.org"])
def test_an_id_that_no_mail_has_is_refused(user, filer, name):
    user.add("INBOX", BILL)
    with pytest.raises(RouterError, match="no message with that id"):
        command("explain", name, "--config", filer.config)


def test_learning_leaves_out_our_own_filings_and_follows_a_renamed_folder(user, tmp_path):
    for topic in "billing", "sport":
        user.add(topic, *(mail(topic, number) for number in range(1, 31)))
    filer = Filer(user, model := tmp_path / "model", tmp_path)
    filer.settings()
    command("train", user.address, "--model", model, "--config", filer.config)
    user.add("INBOX", BILL, GOAL, mail("sport", 99))
    filer.run()
    user.client.rename_folder("billing", "Money")
    user.move(GOAL, "sport", "Money")
    filer.run()
    said = command("learn", "--config", filer.config, "--once")
    assert "2 mail that the router filed itself" in said or "itself (2)" in said, said
    manifest = store.load(model).manifest
    assert (manifest.topics, manifest.examples) == (("billing", "sport"), [31, 30])
