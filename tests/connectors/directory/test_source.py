import asyncio
import json
import os
import sys
import time

import pytest

from router.connectors.configuration import Settings
from router.connectors.directory.source import (
    STREAMED_BYTES,
    DirectorySource,
    Mark,
    Progress,
    Scanner,
)
from router.errors import TransientError
from router.storage.state import State
from tests.support.daemon import files_limited_to


class Inbox:
    def __init__(self, root, state):
        self.root, self.state = root, state
        root.mkdir()

    def write(self, name, content, mode="wb", modified=None):
        (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode) as file:
            file.write(content)
        if modified:
            os.utime(path, (modified, modified))
        return path

    async def open(self, once=True, settle=0.0, start="earliest"):
        settings = Settings.model_validate(
            {"input": {"directory": self.root, "start": start}, "model": self.root / "a.model"}
        )
        source = DirectorySource(settings, self.state, once=once, settle=settle)
        await source.start()
        return source

    async def drain(self, **options):
        """What a fresh daemon would route."""
        source, values = await self.open(**options), []
        while batch := await source.fetch(0.05):
            values += contents(batch)
            await source.acknowledge(batch)
        return values


def contents(batch):
    return [envelope.value for envelope in batch.envelopes]


def lines(numbers):
    return b"".join(b'{"id": %d, "body": "text"}\n' % number for number in numbers)


def ids(values):
    return [json.loads(value)["id"] for value in values]


@pytest.fixture
def inbox(tmp_path):
    with State(None) as state:
        yield Inbox(tmp_path / "in", state)


async def test_each_file_comes_once_oldest_first_and_is_left_as_it_was(inbox):
    paths = [
        inbox.write("a", b"new", modified=2000),
        inbox.write("z/\udcff", b"old", modified=1000),
    ]
    before = [(path.stat().st_ctime_ns, path.read_bytes()) for path in paths]
    assert await inbox.drain() == [b"old", b"new"]
    assert await inbox.drain() == []
    assert [(path.stat().st_ctime_ns, path.read_bytes()) for path in paths] == before


async def test_what_is_no_message_is_passed_over(inbox):
    for name in ".hidden", ".git/x", "a.tmp", "b.PART", "c~", "a.model":
        inbox.write(name, b"no")
    os.mkfifo(inbox.root / "pipe")
    (inbox.root / "loop").symlink_to(inbox.root)
    (inbox.root / "knot").symlink_to("knot")
    (inbox.root / "dangling").symlink_to("nowhere")
    assert await inbox.drain() == []


async def test_a_touched_file_is_not_routed_again_but_a_rewritten_one_is(inbox):
    inbox.write("a", b"one", modified=1000)
    await inbox.drain()
    inbox.write("a", b"one", modified=2000)
    assert await inbox.drain() == []
    inbox.write("a", b"two", modified=1000)
    assert await inbox.drain() == [b"two"]


async def test_a_file_that_grows_gives_only_its_new_messages(inbox):
    inbox.write("a.jsonl", lines([1, 2]))
    assert ids(await inbox.drain()) == [1, 2]
    inbox.write("a.jsonl", lines([3]), "ab")
    assert ids(await inbox.drain()) == [3]
    inbox.write("a.jsonl", lines([4, 5]))
    assert ids(await inbox.drain()) == [4, 5]


async def test_an_mbox_that_grows_gives_only_its_new_mail(inbox):
    mail = (
        b"From a@example.org Thu Jan  1 00:00:00 2026\nSubject: %s\nTo: b@example.org\n\nText\n\n"
    )
    for subjects in [b"one"], [b"two", b"three"], [b"four"]:
        inbox.write("mbox", b"".join(mail % subject for subject in subjects), "ab")
        values = await inbox.drain()
        assert [value.split(b"Subject: ")[1].split()[0] for value in values] == subjects


async def test_a_restart_resumes_inside_a_large_file(inbox):
    inbox.write("a.jsonl", lines(range(2500)))
    source = await inbox.open()
    first = await source.fetch(1)
    await source.acknowledge(first)
    await source.fetch(1)  # and the daemon dies before the sink has these
    assert ids(contents(first) + await inbox.drain()) == list(range(2500))


async def test_a_file_too_large_for_memory_is_streamed_and_may_grow_meanwhile(inbox):
    line = b'{"id": %d, "body": "' + b"x" * (STREAMED_BYTES // 20) + b'"}\n'
    inbox.write("a.jsonl", b"".join(line % number for number in range(21)))
    source, values = await inbox.open(), []
    while batch := await source.fetch(0.05):
        if not values:
            inbox.write("a.jsonl", lines([21]), "ab")
        values += contents(batch)
        await source.acknowledge(batch)
    assert ids(values) == list(range(22))


async def test_a_full_state_file_stops_the_flow_and_repeats_nothing(tmp_path):
    with State(tmp_path / "state") as state:
        inbox = Inbox(tmp_path / "in", state)
        inbox.write("a", b"text")
        source = await inbox.open()
        batch = await source.fetch(1)
        with files_limited_to(1):
            await source.acknowledge(batch)
            with pytest.raises(TransientError, match="state file"):
                await source.fetch(1)
        assert await source.fetch(1) is None
        assert await inbox.drain() == []


async def test_released_batches_come_again_in_order(inbox):
    inbox.write("a.jsonl", lines(range(1500)))
    source = await inbox.open()
    first, second = await source.fetch(1), await source.fetch(1)
    assert await source.fetch(1) is None
    await source.release(first)
    await source.release(second)
    await source.release(await source.fetch(1))
    assert ids(contents(await source.fetch(1)) + contents(await source.fetch(1))) == [*range(1500)]


async def test_a_maildir_message_is_routed_once_wherever_its_reader_moves_it(inbox):
    (inbox.root / "cur").mkdir()
    inbox.write("tmp/2.b.host", b"half")
    inbox.write("dovecot-uidlist", b"3 V1")
    path = inbox.write("new/1.a.host", b"mail")
    assert await inbox.drain() == [b"mail"]
    path.rename(inbox.root / "cur/1.a.host:2,S")
    assert await inbox.drain() == []


@pytest.mark.parametrize(("start", "expected"), [("latest", []), ("2001-01-01", [b"recent"])])
async def test_the_start_counts_only_the_first_time(inbox, start, expected):
    inbox.write("old.jsonl", lines([1, 2]), modified=1000)
    inbox.write("recent", b"recent", modified=time.time() - 60)
    assert await inbox.drain(start=start) == expected
    inbox.write("moved-in", b"moved in", modified=1000)
    inbox.write("old.jsonl", lines([3]), "ab")
    assert await inbox.drain(start=start) == [b"moved in", lines([3]).strip()]


@pytest.mark.slow
async def test_a_file_is_not_read_until_it_has_settled(inbox):
    inbox.write("a", b"half")
    source = await inbox.open(once=False, settle=1.0)
    assert contents(await source.fetch(0)) == []
    inbox.write("a", b" and the rest", "ab")
    assert contents(await source.fetch(30)) == [b"half and the rest"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has leases")
async def test_a_file_is_not_read_while_its_writer_pauses(inbox):
    source = await inbox.open(once=False)
    with (inbox.root / "a").open("wb", buffering=0) as file:
        file.write(b"half")
        assert contents(await source.fetch(0.8)) == []
        assert source.health().lag == {"directory": 1}
        file.write(b" and the rest")
    assert contents(await source.fetch(30)) == [b"half and the rest"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has leases")
async def test_a_single_run_leaves_an_open_file_for_the_next(inbox):
    inbox.write("done", b"done")
    with (inbox.root / "open").open("wb", buffering=0) as file:
        file.write(b"later")
        assert await inbox.drain() == [b"done"]
    assert await inbox.drain() == [b"later"]


@pytest.mark.slow
async def test_files_keep_coming_while_a_window_holds_earlier_ones(inbox):
    inbox.write("a.jsonl", lines([1, 2]))
    source = await inbox.open(once=False)
    held = await source.fetch(1)
    inbox.write("a.jsonl", lines([3]), "ab")
    inbox.write("b.jsonl", lines([4]))
    also_held = await source.fetch(30)
    await source.acknowledge(held)
    assert ids(contents(also_held) + contents(await source.fetch(30))) == [4, 3]


async def test_a_directory_that_goes_away_is_waited_for(inbox):
    source = await inbox.open(once=False)
    inbox.root.rmdir()
    with pytest.raises(TransientError, match="cannot list"):
        await source.fetch(30)
    assert source.health().state == "disconnected"
    inbox.write("a", b"back")
    assert contents(await asyncio.wait_for(source.fetch(30), 40)) == [b"back"]


def test_a_scan_reports_only_what_changed(inbox):
    inbox.write("a", b"1")
    scanner = Scanner(inbox.root, set())
    assert list(scanner.changes()) == ["a"]
    inbox.write("deep/b", b"2")
    assert list(scanner.changes()) == ["deep/b"]
    inbox.write(".new", b"3").replace(inbox.root / "a")
    assert list(scanner.changes()) == ["a"]
    assert scanner.changes() == {}


def test_a_file_is_forgotten_only_when_it_stays_away(inbox):
    progress, mark = Progress(inbox.state, inbox.root, "group"), Mark(1, b"", None)
    progress.begin({"gone": mark, "moving": mark})
    progress.forget_all_but([])
    progress.forget_all_but(["moving"])
    assert (progress.mark("gone"), progress.mark("moving")) == (None, mark)
    assert not progress.is_first_start
