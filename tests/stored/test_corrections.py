"""Corrections that commit e6b6224 wrote still stand. Never rewrite that file."""

import shutil
from pathlib import Path

from router.training.corrections.store import Store
from tests.support.imap import mail
from tests.support.toy import story


def test_they_are_read_whole_and_can_be_added_to(tmp_path):
    store = Store(shutil.copy(Path(__file__).with_name("corrections-1.jsonl"), tmp_path))
    store.add(mail("weather", 3), ["weather"], "command")
    corrections, faults = store.read()
    # The file also corrects billing-0, and then withdraws that.
    assert [(it.message.id, it.topics) for it in corrections] == [
        ("billing-1@example.org", ("weather",)),
        ("sport-2@example.org", ()),
        ("weather-3@example.org", ("weather",)),
    ]
    first, told = corrections[0].message, story("billing", 1)
    assert (first.sender, first.title) == ("someone@example.org", told["title"])
    assert (first.body.strip(), faults) == (told["body"], [])
