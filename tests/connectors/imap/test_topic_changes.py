"""Renaming, merging and rolling back while mail is filed in a mailbox."""

import shutil

import pytest

from router.model import store
from tests.support.imap import Filer, mail
from tests.support.in_process import command
from tests.support.toy import WORDS

pytestmark = pytest.mark.slow


@pytest.fixture
def filer(user, toy_model, tmp_path):
    rules = [{"name": "bills", "when": {"topic": "billing"}, "priority": "high"}]
    made = Filer(user, shutil.copy(toy_model, tmp_path / "model"), tmp_path, rules=rules)
    made.run()
    return made


def router(filer, *arguments):
    return command(*arguments, "--config", filer.config)


def filed(filer, user, topic, number):
    user.add("INBOX", raw := mail(topic, number))
    filer.run()
    return [folder for folder, mails in user.mail().items() if raw in mails]


def test_mail_follows_a_rename_a_merge_and_their_rollback(filer, user):
    first = store.load(filer.folder / "model").id
    assert filed(filer, user, "billing", 0) == ["billing"]
    router(filer, "topic", "rename", "billing", "Money")
    router(filer, "topic", "merge", "sport", "weather")
    assert [filed(filer, user, it, 1) for it in WORDS] == [["Money"], ["weather"], ["weather"]]
    user.move(mail("weather", 1), "weather", "Money")
    filer.run()
    router(filer, "models", "use", first)
    user.move(mail("sport", 1), "weather", "Money")  # the folder is still there
    filer.run()
    router(filer, "learn", "--once")
    assert store.load(filer.folder / "model").topics == tuple(WORDS)
    assert [it.split("\t")[1] for it in router(filer, "correct", "--list").splitlines()] == [
        "billing"
    ] * 2
    assert filed(filer, user, "billing", 2) == ["billing"]


def test_a_model_of_the_mailbox_outlives_its_folders(filer, user):
    for topic in WORDS:
        user.add(topic, *(mail(topic, -n) for n in range(1, 21)))
    router(filer, "train", user.address, "--model", filer.folder / "model")
    for folder in "sport", "weather":
        user.client.delete_folder(folder)
    assert "the data no longer has sport, weather" in router(filer, "learn", "--once")
    router(filer, "topic", "retire", "sport")
    assert store.load(filer.folder / "model").topics == ("billing", "weather")
