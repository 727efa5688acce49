from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from router.errors import RouterError, TransientError
from tests.support.imap import drained, mail, reading, settings_for

MAILS = [mail("sport", number) for number in range(5)]
LONG_AGO = datetime(2020, 5, 1, 12, tzinfo=UTC)


async def read_all(settings, state):
    async with reading(settings, state) as source:
        return await drained(source)


async def next_mail(source, tries=200):
    for _ in range(tries):
        batch = await source.fetch(0.1)
        await source.acknowledge(batch)
        if batch.envelopes:
            return [envelope.value for envelope in batch.envelopes]
    return []


async def test_mail_is_read_once_and_never_marked(user, state):
    user.add("INBOX", *MAILS[:3])
    assert await read_all(settings_for(user), state) == MAILS[:3]
    assert await read_all(settings_for(user), state) == []  # UID 4:* would give the third again
    user.add("INBOX", *MAILS[3:])
    assert await read_all(settings_for(user), state) == MAILS[3:]
    assert not any(b"\\Seen" in flags for flags in user.fetch("INBOX", "FLAGS").values())


async def test_what_is_not_acknowledged_comes_again(user, state):
    user.add("INBOX", *MAILS)
    async with reading(settings_for(user), state) as source:
        batch = await source.fetch(1)
        assert source.health().lag == {"INBOX": 5}
        await source.release(batch)
        assert (await source.fetch(1)).envelopes == batch.envelopes
    assert await read_all(settings_for(user), state) == MAILS


async def test_latest_counts_the_first_time_only(user, state):
    user.add("INBOX", MAILS[0])
    assert await read_all(settings_for(user, start="latest"), state) == []
    user.add("INBOX", MAILS[1], msg_time=LONG_AGO)
    assert await read_all(settings_for(user, start="latest"), state) == [MAILS[1]]


async def test_a_start_time_is_kept_to_the_second(user, state):
    user.add("INBOX", MAILS[0], msg_time=LONG_AGO.replace(hour=11))
    user.add("INBOX", MAILS[1], msg_time=LONG_AGO)
    assert await read_all(settings_for(user, start=LONG_AGO), state) == [MAILS[1]]


async def test_deleted_mail_is_passed_over(user, state):
    user.add("INBOX", MAILS[0], flags=[b"\\Deleted"])
    user.add("INBOX", MAILS[1])
    assert await read_all(settings_for(user), state) == [MAILS[1]]


async def test_a_folder_may_have_any_name(user, state):
    user.add("Büro.日本 R&D", MAILS[0])
    settings = settings_for(user, address=f"{user.address}/Büro/日本%20R&D")
    assert await read_all(settings, state) == [MAILS[0]]
    with pytest.raises(RouterError, match="no folder Buro/日本 R&D; did you mean Büro/日本 R&D"):
        await read_all(settings_for(user, address=f"{user.address}/Buro/日本 R&D"), state)


async def test_a_renumbered_folder_gives_only_what_is_new(user, state):
    user.add("INBOX", MAILS[0], msg_time=LONG_AGO)
    settings = settings_for(user, start="latest")
    await read_all(settings, state)
    user.add("INBOX", *MAILS[1:4])
    assert await read_all(settings, state) == MAILS[1:4]
    user.move(MAILS[1], "INBOX", "Elsewhere")
    user.add("INBOX", MAILS[4], msg_time=datetime.now(UTC) + timedelta(seconds=1))
    user.renumber_inbox()  # the new mail now has a UID that is already behind the cursor
    assert await read_all(settings, state) == [MAILS[4]]


@pytest.mark.slow
async def test_idle_brings_mail_long_before_the_next_poll(user, state):
    async with reading(settings_for(user, poll_seconds=1500), state, once=False) as source:
        assert await next_mail(source, tries=2) == []
        user.add("INBOX", MAILS[0])
        assert await next_mail(source) == [MAILS[0]]


@pytest.mark.slow
async def test_idle_is_renewed(plain_dovecot, tap, state):
    user, line = tap(plain_dovecot)
    settings = settings_for(user, address=line.address(user), poll_seconds=0.1)
    async with reading(settings, state, once=False) as source:
        await next_mail(source, tries=10)
    assert sum(said.endswith(b" IDLE\r\n") for said in line.said) > 1


@pytest.mark.slow
@pytest.mark.parametrize("server", ["old_dovecot", "plain_dovecot"])
async def test_it_polls_where_idle_is_missing_or_refused(request, server, tap, state):
    user, line = tap(request.getfixturevalue(server))
    line.rewrite = lambda said: said.replace(b" IDLE", b" UNKNOWN")
    settings = settings_for(user, address=line.address(user), poll_seconds=0.2)
    async with reading(settings, state, once=False) as source:
        assert await next_mail(source, tries=2) == []
        user.add("INBOX", MAILS[0])
        assert await next_mail(source) == [MAILS[0]]
    assert any(b" IDLE" in said for said in line.said) == (server == "plain_dovecot")


@pytest.mark.slow
async def test_a_server_that_dies_during_idle_is_noticed_and_rejoined(user, state):
    async with reading(settings_for(user, poll_seconds=1500), state, once=False) as source:
        await source.fetch(0.1)
        user.server.kill()
        with pytest.raises(TransientError):
            await next_mail(source)
        assert source.health().state == "disconnected"
        user.server.start()
        user.add("INBOX", MAILS[0])
        assert await next_mail(source) == [MAILS[0]]
        assert source.health().state == "connected"


@pytest.mark.parametrize("instead", [b"FLAGS", b"BODY.PEEK[]<99999.1>"])
async def test_an_empty_reply_is_asked_for_again_after_a_restart(
    plain_dovecot, tap, state, instead
):
    user, line = tap(plain_dovecot)
    user.add("INBOX", *MAILS[:2])
    settings = settings_for(user, address=line.address(user))
    line.rewrite = lambda said: said.replace(b"BODY.PEEK[]", instead)
    with pytest.raises(RouterError, match=r"all but 2 .* such as UID 1"):
        await read_all(settings, state)
    line.rewrite = lambda said: said
    user.move(MAILS[0], "INBOX", "Elsewhere")
    assert await read_all(settings, state) == [MAILS[1]]
    assert await read_all(settings, state) == []


async def test_a_mail_that_breaks_the_connection_holds_up_no_other(user, state):
    user.add("INBOX", *MAILS)
    (damaged,) = (p for p in user.maildir.glob("*/*,S=*") if b"sport-2@" in p.read_bytes())
    damaged.chmod(0)
    got = []
    settings = settings_for(user)
    # With no pause at all, the damaged mail is due again at every look.
    eager = settings.input.imap.model_copy(update={"poll_seconds": 0})
    source_keys = settings.input.model_copy(update={"imap": eager})
    async with reading(settings.model_copy(update={"input": source_keys}), state) as source:
        for _ in range(20):
            if len(got) == 5:
                break
            if len(got) == 4:
                next(user.maildir.glob(f"*/{damaged.name}*")).chmod(0o600)
            with suppress(TransientError):
                got += await next_mail(source, tries=1)
    assert got == [*MAILS[:2], *MAILS[3:], MAILS[2]]
