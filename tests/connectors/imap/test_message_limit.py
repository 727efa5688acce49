"""A server with RFC 9738's limit, as Yahoo's. Dovecot has none, so a relay imposes it."""

import re

import pytest

from router.config.settings import Settings
from router.connectors.imap.filed_mail import with_ids
from router.training.datasets.imap import load_imap
from tests.support.dovecot import TOKEN
from tests.support.imap import mail, run_once, settings_for

LIMIT = 4
MAILS = [mail("sport", number) for number in range(11)]


def newest_only(command):
    """Of a command's mails, the server handles those with the highest UIDs, and says OK."""

    def cut(found):
        ends = ([int(it) for it in part.split(b":")] for part in found[2].split(b","))
        uids = sorted(uid for it in ends for uid in range(it[0], it[-1] + 1))
        return found[1] + b",".join(b"%d" % uid for uid in uids[-LIMIT:])

    if b"SEARCH" in command and b"SEARCH UID" not in command:
        command = command.replace(b"SEARCH", b"SEARCH UID 1:%d" % len(MAILS))
    return re.sub(
        rb'(UID (?:SEARCH UID|FETCH|STORE|COPY|MOVE|EXPUNGE) )"?([\d,:]+)"?', cut, command
    )


@pytest.fixture
def limited(plain_dovecot, tap):
    user, line = tap(plain_dovecot)
    line.rewrite = newest_only
    line.rewrite_reply = lambda it: it.replace(b"IMAP4rev1", b"IMAP4rev1 MESSAGELIMIT=%d" % LIMIT)
    return user, line.address(user)


async def test_all_of_a_larger_inbox_is_filed(limited, state):
    user, address = limited
    user.add("INBOX", *MAILS)
    await run_once(settings_for(user, address=address), state)
    assert user.mail() == {"sport": MAILS}


def test_all_of_a_larger_folder_is_learned_and_searched(limited):
    user, address = limited
    user.add("sport", *MAILS)
    assert len(load_imap(f"{address}?token_command=echo {TOKEN}", Settings()).examples) == len(
        MAILS
    )
    found = with_ids(settings_for(user, address=address), ["sport-0@example.org"])
    assert [raw for _, raw in found] == [MAILS[0]]
