"""The how-to, followed on Dovecot with a real person's mail."""

import re

import pytest

from benchmarks import corpora
from router.connectors.imap.folders import PASSWORD_VARIABLE
from router.connectors.imap.mailbox import with_crlf
from tests.docs.pages import Page
from tests.support.dovecot import PASSWORD, Dovecot
from tests.support.needs import shared

pytestmark = pytest.mark.slow

FLAGS = [[], ["\\Seen"], ["\\Seen", "\\Answered", "$Label1"]] * 10 + [["\\Flagged"]]


@pytest.fixture
def corpus():
    shared("corpora/enron-folders.tar.gz")
    return corpora.enron("lokay-m")


@pytest.fixture
def user(corpus):
    """The first 75% by date is in its owner's folders, and the rest is in the Inbox."""
    with Dovecot("maildir_very_dirty_syncs = yes", tls=False) as server:
        person = server.new_user()
        for folder in {it.topics for it in corpus.train}:
            person.add(*folder, *(it.raw for it in corpus.train if it.topics == folder))
        for number, flags in enumerate(FLAGS):
            person.add("INBOX", *(it.raw for it in corpus.test[number :: len(FLAGS)]), flags=flags)
        yield person
        person.leave()


def test_init_and_run_file_the_inbox_and_undo_puts_it_all_back(corpus, user, tmp_path):
    before = user.contents()
    example = corpus.test[0]
    replacing = {
        "imaps://me@example.org@imap.example.org": user.address,
        "<1234@example.org>": re.search(rb"Message-ID: (\S+)", example.raw)[1].decode(),
        "Bills": example.topics[0],
    }
    page = Page("how-to/mailbox.md", tmp_path, replacing, {PASSWORD_VARIABLE: PASSWORD})
    assert f"Dry run of {len(corpus.test)} mails" in page.follow("Set it up")
    assert user.contents() == before

    assert len(page.follow("File the Inbox").splitlines()) == 5
    filed = user.contents()
    starred = {mail for mail, flags in before["INBOX"].items() if "\\Flagged" in flags}
    assert starred <= filed["INBOX"].keys()
    others = [it for it in corpus.test if with_crlf(it.raw) not in starred]
    right = sum(with_crlf(it.raw) in filed.get(it.topics[0], ()) for it in others)
    left = len(filed["INBOX"]) - len(starred)
    print(f"Of {len(others)} mails, {right} are in the right folder and {left} in the Inbox.")
    # A wrong move hides mail, and a missed one costs nothing.
    assert right > 0.88 * (len(others) - left) and right > 0.3 * len(others)

    assert "Stored 1 correction" in page.follow("Correct a mistake")
    page.follow("Undo")
    assert user.contents() == before
