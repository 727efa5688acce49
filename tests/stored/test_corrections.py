"""Corrections that e6b6224 and 2338d1d wrote still stand. Never rewrite those files."""

import shutil
from pathlib import Path

from router.corrections.file import CorrectionsFile
from tests.support.imap import mail
from tests.support.toy import story


def test_they_are_read_whole_and_can_be_added_to(tmp_path):
    store = CorrectionsFile(shutil.copy(Path(__file__).with_name("corrections-1.jsonl"), tmp_path))
    store.add(mail("weather", 3), ["weather"], "command")
    corrections, faults = store.read().corrections, store.read().faults
    # The file also corrects billing-0, and then withdraws that.
    assert [(it.message.id, it.topics) for it in corrections] == [
        ("billing-1@example.org", ("weather",)),
        ("sport-2@example.org", ()),
        ("weather-3@example.org", ("weather",)),
    ]
    first, told = corrections[0].message, story("billing", 1)
    assert (first.sender, first.title) == ("someone@example.org", told["title"])
    assert (first.body.strip(), faults) == (told["body"], ())


def test_changes_to_topics_are_read_with_them():
    standing = CorrectionsFile(Path(__file__).with_name("corrections-2.jsonl")).read()
    # The file also corrects weather-2, and then withdraws that.
    assert [(it.message.id, it.topics, it.by) for it in standing.corrections] == [
        ("sport-1", ("money",), "reviewer"),
        ("billing-3", ("money",), ""),
    ]
    changes = [(it.action, it.topic, it.value) for it in standing.changes.in_force]
    assert changes == [("rename", "billing", "money"), ("merge", "sport", "weather")]
