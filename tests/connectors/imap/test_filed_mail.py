"""A reviewer's correction moves filed mail, and undo still brings it back."""

from contextlib import closing
from datetime import UTC, datetime

import pytest

from router.cli.undo import undo
from router.connectors.imap.filed_mail import refile
from router.connectors.imap.journal import read_journal
from router.pipeline.envelope import Envelope, Outgoing
from tests.support.imap import Filer, mail

pytestmark = pytest.mark.slow

GOAL = mail("sport")
RULES = [{"name": "copy", "when": {"topic": "sport"}, "add": "Fun"}]


def recorded(settings):
    with closing(read_journal(settings)) as journal:
        [filing] = journal.with_status("moved", "waiting")
    return filing


@pytest.mark.parametrize("offers", ["MOVE", "UIDPLUS"])
@pytest.mark.parametrize(
    ("leave", "topics", "copies"),
    [
        ([], ["Fun"], []),
        ([], ["Fun", "sport"], ["sport"]),
        ([], ["billing", "sport"], ["Fun", "sport"]),
        (["unread"], ["billing", "Fun"], ["Fun"]),
        (["unread"], ["billing"], []),
    ],
)
def test_corrected_mail_is_once_in_each_folder_and_comes_back(
    servers, tap, toy_model, tmp_path, offers, leave, topics, copies
):
    user, _ = tap(servers[offers])
    filer = Filer(user, toy_model, tmp_path, rules=RULES, imap={"leave": leave})
    user.add("INBOX", GOAL)
    filer.run()
    settings = filer.settings()
    envelope = Envelope(GOAL, recorded(settings).key, 0)
    refile([Outgoing(topic, envelope, GOAL, None, None) for topic in topics], settings)
    assert user.mail() == {folder: [GOAL] for folder in (topics[0], *copies)}
    filing = recorded(settings)
    assert (filing.folder, sorted(filing.copies)) == (topics[0], copies)
    undo(settings, datetime(2000, 1, 1, tzinfo=UTC), confirmed=True)
    assert user.mail() == {"INBOX": [GOAL]}
