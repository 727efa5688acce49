import re
from contextlib import suppress

import pytest

from router.errors import TransientError
from tests.support.imap import addressed, drained, mail, reading, run_once, settings_for, writing

BILL, GOAL, RAIN = mail("billing"), mail("sport"), mail("weather")


async def test_mail_goes_to_its_folder_with_its_flags_and_the_rest_stays(user, state):
    user.add("INBOX", BILL, RAIN)
    user.add("INBOX", GOAL, flags=[b"\\Flagged"])
    names = {BILL: "Büro/Rechnungen & 税", GOAL: "sport", RAIN: ""}
    await run_once(settings_for(user), state, names.get)
    assert user.mail() == {"INBOX": [RAIN], "Büro.Rechnungen & 税": [BILL], "sport": [GOAL]}
    assert set(user.fetch("sport", "FLAGS")[1]) - {b"\\Recent"} == {b"\\Flagged"}
    assert "sport" in [name for _, _, name in user.client.list_sub_folders()]


async def test_a_dry_run_reports_and_leaves_no_trace(user, state, logs):
    user.add("INBOX", BILL, RAIN)
    await run_once(settings_for(user, output={"imap": {}}), state, {BILL: "Geld", RAIN: ""}.get)
    reports = [(log["event"], log["folder"]) for log in logs if log["event"].startswith("would")]
    assert reports == [("would move", "Geld"), ("would leave", None)]
    assert (user.folders(), user.mail()) == (["INBOX"], {"INBOX": [BILL, RAIN]})
    await run_once(settings_for(user), state)
    assert user.mail() == {"billing": [BILL], "weather": [RAIN]}


@pytest.mark.parametrize("acknowledged", [True, False])
async def test_mail_that_the_user_moved_back_is_left_alone(user, state, acknowledged):
    user.add("INBOX", BILL)
    settings = settings_for(user)
    async with writing(settings, state) as sink, reading(settings, state) as source:
        batch = await source.fetch(1)
        await sink.publish(addressed(batch))
        if acknowledged:
            await source.acknowledge(batch)
    user.move(BILL, "billing", "INBOX")
    await run_once(settings, state)
    assert user.mail() == {"INBOX": [BILL]}


async def test_a_second_delivery_of_a_message_is_not_taken_for_a_return(user, state):
    deliveries = [b"Received: by mx id %d\r\n%b" % (number, BILL) for number in (1, 2)]
    for delivery in deliveries:
        user.add("INBOX", delivery)
        await run_once(settings_for(user), state)
    assert user.mail() == {"billing": deliveries}


async def test_mail_that_the_user_filed_first_is_not_missed(user, state):
    user.add("INBOX", BILL, GOAL)
    settings = settings_for(user)
    async with writing(settings, state) as sink, reading(settings, state) as source:
        batch = await source.fetch(1)
        user.move(BILL, "INBOX", "Mine")
        await sink.publish(addressed(batch))
    assert user.mail() == {"Mine": [BILL], "sport": [GOAL]}


async def test_uids_from_before_a_renumbering_move_nothing(user, state):
    user.add("INBOX", BILL, GOAL, RAIN)
    settings = settings_for(user)
    async with reading(settings, state) as source:
        batch = await source.fetch(1)
        user.move(BILL, "INBOX", "Mine")
        user.renumber_inbox()  # the bill's UID is now another mail's
        async with writing(settings, state) as sink:
            with pytest.raises(TransientError, match="renumbered"):
                await sink.publish(addressed(batch))
            await source.release(batch)
            with pytest.raises(TransientError):  # its connection went with the server
                await source.fetch(1)
            await drained(source, sink)
    assert user.mail() == {"Mine": [BILL], "sport": [GOAL], "weather": [RAIN]}


@pytest.mark.parametrize("name", ["Locked", "~illegal"])
async def test_a_folder_that_refuses_mail_holds_up_no_other(user, state, logs, name):
    user.add("INBOX", BILL, GOAL)
    user.restrict("Locked", "lr")
    await run_once(settings_for(user), state, {BILL: name, GOAL: "sport"}.get)
    assert user.mail() == {"INBOX": [BILL], "sport": [GOAL]}
    assert [name in log["cause"] for log in logs if log["log_level"] == "error"] == [True]


@pytest.mark.slow
@pytest.mark.parametrize("reply", [rb"OK .*(Move|Copy) completed", rb"OK Store", rb"OK Create"])
@pytest.mark.parametrize("offers", ["MOVE", "UIDPLUS", "neither"])
async def test_a_cut_line_loses_nothing_and_expunges_no_other(servers, tap, state, offers, reply):
    user, line = tap(servers[offers])
    user.add("INBOX", RAIN, flags=[b"\\Deleted"])
    user.add("INBOX", BILL)
    settings = settings_for(user, address=line.address(user))
    line.cut_at_reply = reply
    with suppress(TransientError):
        await run_once(settings, state)
    assert line.cut_at_reply is None or (offers, reply) == ("MOVE", rb"OK Store")
    await run_once(settings, state)
    found = user.mail()
    assert found.pop("INBOX")[0] == RAIN
    assert found == {"INBOX.billing" if offers == "neither" else "billing": [BILL]}
    assert all(b"\\Deleted" in flags for flags in user.fetch("INBOX", "FLAGS").values())


@pytest.mark.parametrize(
    "carried_out",
    [b"COPY 1", b"COPY 1:3", b"MOVE 1", b"MOVE 1:2"],
    ids=["one copied", "all copied", "one twin moved", "both twins moved"],
)
async def test_a_server_that_dies_in_mid_move_leaves_each_mail_once(
    servers, tap, state, carried_out
):
    user, line = tap(servers["MOVE"])
    mails = [BILL, BILL + b"The same headers, and more text.\r\n", mail("billing", 1)]
    user.add("INBOX", *mails)
    settings = settings_for(user, address=line.address(user))
    line.rewrite = lambda command: re.sub(rb"MOVE [\d,:]+", carried_out, command)
    line.cut_at_reply = rb"OK .*(Move|Copy) completed"
    with pytest.raises(TransientError):
        await run_once(settings, state)
    line.rewrite = lambda command: command
    await run_once(settings, state)
    assert user.mail() == {"billing": mails}


async def test_without_move_only_the_copied_mail_is_expunged(servers, tap, state):
    user, _ = tap(servers["UIDPLUS"])
    user.add("INBOX", RAIN, flags=[b"\\Deleted"])
    user.add("INBOX", BILL)
    await run_once(settings_for(user), state)
    assert user.mail() == {"INBOX": [RAIN], "billing": [BILL]}
