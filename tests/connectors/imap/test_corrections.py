import json
from contextlib import closing

import pytest

from router.connectors.imap.connection import Connection
from router.connectors.imap.journal import Journal, journal_path
from router.connectors.imap.mailbox import Mailbox, position_of
from router.connectors.imap.watcher import Watcher
from tests.support.imap import mail, run_once, settings_for, topic_of

pytestmark = pytest.mark.slow

BILL, GOAL, RAIN = mail("billing"), mail("sport"), mail("weather")


@pytest.fixture
async def corrections(user, state, tmp_path):
    """Files the bill and the goal. The function runs again, and tells what is stored."""
    path = tmp_path / "corrections.jsonl"
    routes = {"sport": "Fun/Sport", "rent": "Shared", "tax": "Shared"}
    output, keys = {"routes": routes}, {"learn": {"corrections": path}}
    settings = settings_for(user, output=output, keys=keys)
    names = {"billing": "billing", "sport": "Fun/Sport", "weather": ""}

    async def run():
        await run_once(settings, state, lambda raw: names[topic_of(raw)], [*routes.values(), "a.b"])
        lines = path.read_text().splitlines() if path.exists() else []
        return [(row["id"].partition("-")[0], row["topics"]) for row in map(json.loads, lines)]

    user.add("INBOX", BILL, GOAL, RAIN)
    await run()
    return run


async def test_the_sinks_own_moves_and_other_mail_teach_nothing(user, corrections):
    user.add("billing", mail("billing", 1))
    user.move(mail("billing", 1), "billing", "Other")
    assert await corrections() == []


@pytest.mark.parametrize(
    ("folder", "topics"),
    [
        ("Fun.Sport", ["sport"]),
        ("Büro.Neu", ["Büro/Neu"]),
        ("a.b", ["a.b"]),
        ("INBOX", []),
        ("Junk", []),
        ("Trash", None),
        ("Odpadki", None),
        ("Archive.2026", None),
        ("Shared", None),
    ],
)
async def test_what_a_move_means(user, corrections, folder, topics):
    user.move(BILL, "billing", folder)
    expected = [] if topics is None else [("billing", topics)]
    assert await corrections() == expected
    assert await corrections() == expected
    assert BILL in user.mail()[folder]


async def test_a_change_of_mind_is_stored_and_deleting_changes_nothing(user, corrections):
    for source, target in ("billing", "Other"), ("Other", "billing"), ("billing", "Trash"):
        user.move(BILL, source, target)
        stored = await corrections()
    assert stored == [("billing", ["Other"]), ("billing", ["billing"])]


async def test_a_copy_adds_a_topic(user, corrections):
    user.move(BILL, "billing", "Other", keep=True)
    assert await corrections() == [("billing", ["Other", "billing"])]


async def test_filing_unrouted_mail_teaches_too(user, corrections):
    user.move(RAIN, "INBOX", "weather")
    assert await corrections() == [("weather", ["weather"])]


async def test_a_move_waits_while_the_file_cannot_be_written(user, corrections, tmp_path):
    (tmp_path / "corrections.jsonl").symlink_to(tmp_path / "missing/file")
    user.move(BILL, "billing", "Other")
    assert await corrections() == []
    (tmp_path / "corrections.jsonl").unlink()
    assert await corrections() == [("billing", ["Other"])]


def test_a_folders_position_is_current_while_the_folder_is_open(user):
    user.add("billing", BILL)
    with closing(Connection(settings_for(user).input.imap)) as connection:
        opened = Mailbox(connection, "billing").position
        user.add("billing", GOAL)
        assert position_of(connection, "billing") == (opened.validity, opened.next_uid + 1)


async def test_a_running_watcher_sees_one_move_after_another_into_a_folder(user, state, tmp_path):
    path = tmp_path / "corrections.jsonl"
    settings = settings_for(user, keys={"learn": {"corrections": path}})
    user.add("INBOX", BILL, GOAL)
    await run_once(settings, state, topic_of)
    with closing(
        Journal(journal_path(state.path), settings.input.imap.location.account)
    ) as journal:
        watcher = Watcher(settings, state, journal)
        for moved, source in (BILL, "billing"), (GOAL, "sport"):
            user.move(moved, source, "weather")
            watcher._round()
        await watcher.close()
    stored = [json.loads(line) for line in path.read_text().splitlines()]
    assert [row["topics"] for row in stored] == [["weather"], ["weather"]]
