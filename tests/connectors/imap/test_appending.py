import email
import email.policy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.connectors.configuration import Settings
from router.connectors.imap.sink import DryRunSink, as_mail
from router.errors import RouterError, TransientError
from router.message import Message
from router.pipeline.envelope import Envelope, Outgoing
from router.pipeline.read.reader import Reader
from router.storage.state import State
from tests.support.dovecot import Dovecot
from tests.support.imap import mail, run_once, settings_for, writing

BILL, GOAL = mail("billing"), mail("sport")
ITEM = json.dumps(
    {"id": "7", "title": "Überraschung", "body": "Tor für Köln", "url": "https://example.org/7"}
).encode()


def outgoing(destination, raw, message=None):
    envelope = Envelope(raw, "file", 1_600_000_000_000)
    return Outgoing(destination, envelope, raw, None, None, "low", message or Reader().read(raw))


def from_directory(user, **keys):
    output = {"imap": user.account(**{"dry_run": False, **keys})}
    return Settings.model_validate({"input": {"directory": "in"}, "output": output})


def parsed(raw):
    return email.message_from_bytes(raw, policy=email.policy.default)


def attached(raw):
    return [part.get_content() for part in parsed(raw).iter_attachments()]


async def test_mail_keeps_its_bytes_and_an_item_becomes_mail(user, state):
    from_mbox = b"From someone Sat Jan  3 01:05:34 1996\n" + BILL.replace(b"\r", b"")
    async with writing(from_directory(user), state) as sink:
        await sink.publish([outgoing("billing", from_mbox), outgoing("sport", ITEM)])
    found = user.mail()
    assert found["billing"] == [BILL]
    item = parsed(found["sport"][0])
    assert item["Subject"] == "Überraschung"
    assert item.get_body().get_content().split() == ["Tor", "für", "Köln", "https://example.org/7"]
    assert attached(found["sport"][0]) == [ITEM]
    assert b"\\Seen" not in user.fetch("sport", "FLAGS")[1]


async def test_what_has_no_topic_or_no_folder_goes_to_the_address_s_folder(user, state):
    user.restrict("News.locked", "lr")
    binary = bytes(range(256))
    batch = [outgoing("", binary), outgoing("locked", BILL), outgoing("sport", GOAL)]
    async with writing(from_directory(user, address=f"{user.address}/News"), state) as sink:
        await sink.publish(batch)
    found = user.mail()
    assert (attached(found["News"][0]), found["News"][1:]) == ([binary], [BILL])
    assert found["News.sport"] == [GOAL]


async def test_only_the_address_s_own_folder_is_made_again(user, state):
    settings = from_directory(user, address=f"{user.address}/News")
    async with writing(settings, state) as sink:
        await sink.publish([outgoing("", ITEM), outgoing("sport", GOAL)])
    for folder in "News.sport", "News":
        user.client.delete_folder(folder)
    async with writing(settings, state) as sink:
        await sink.publish([outgoing("sport", BILL)])
    assert user.mail() == {"News": [BILL]}


async def test_a_batch_that_comes_again_adds_nothing_twice(plain_dovecot, tap, state):
    user, line = tap(plain_dovecot)
    settings = from_directory(user, address=line.address(user))
    batch = [outgoing("sport", raw) for raw in (ITEM, GOAL)]
    line.cut_at_reply = rb"OK .*Append completed"
    with pytest.raises(TransientError):
        async with writing(settings, state) as sink:
            await sink.publish(batch)
    for _ in range(2):
        async with writing(settings, state) as sink:
            await sink.publish(batch)
    assert user.mail() == {"sport": [as_mail(batch[0]), GOAL]}


async def test_a_full_mailbox_acknowledges_nothing(tap, state):
    with Dovecot("plugin {\n  quota_rule = *:messages=1\n}") as server:
        user, _ = tap(server)
        async with writing(from_directory(user), state) as sink:
            with pytest.raises(TransientError, match="OVERQUOTA"):
                await sink.publish([outgoing("sport", GOAL), outgoing("billing", BILL)])


async def test_mail_from_another_account_is_copied(user, tap, state):
    other, _ = tap(user.server)
    user.add("INBOX", BILL)
    await run_once(settings_for(user, output={"imap": other.account(dry_run=False)}), state)
    assert (user.mail(), other.mail()) == ({"INBOX": [BILL]}, {"billing": [BILL]})


async def test_a_dry_run_adds_nothing_and_takes_no_state_file(user, state, logs):
    settings = from_directory(user, dry_run=True)
    with pytest.raises(RouterError, match="must not record"):
        DryRunSink(settings, state, None)
    with State(None) as throwaway:
        async with writing(settings, throwaway) as sink:
            await sink.publish([outgoing("sport", ITEM)])
    assert (logs[-1]["event"], logs[-1]["folder"], user.mail()) == ("would append", "sport", {})


AWKWARD = st.lists(
    st.sampled_from(["\r\nBcc: x", "=?utf-8?q?=0ABcc:_x?=", "\0", "\u2028", "<", '"', "é" * 300])
    | st.text(max_size=8),
    max_size=4,
).map("".join)


@pytest.mark.slow
@given(AWKWARD, AWKWARD, AWKWARD, AWKWARD, AWKWARD)
def test_no_text_can_add_a_header_or_break_the_mail(title, body, name, sender, link):
    raw = as_mail(outgoing("", ITEM, Message("7", title, body, name, sender, link=link)))
    own = {"From", "Subject", "Date", "Message-ID", "MIME-Version", "Content-Type"}
    assert set(email.message_from_bytes(raw).keys()) == own
    assert raw.isascii()
    assert b"\0" not in raw
    assert max(map(len, raw.split(b"\r\n"))) <= 998
    assert attached(raw) == [ITEM]
