import json
import subprocess

import msgspec
import pytest

from router.connectors.base import Wanted
from router.connectors.configuration import Settings
from router.connectors.directory.sink import DirectorySink
from router.connectors.directory.tail import DirectoryFollower
from router.pipeline.envelope import Envelope, Outgoing
from tests.support.commands import ROUTER, router
from tests.support.daemon import decision, directory_config, write_config


async def publish(root, *decisions, title="About {}"):
    def outgoing(it):
        value = json.dumps({"title": title.format(it.id), "from": "a@example.com"}).encode()
        return Outgoing("folder", Envelope(value, "", 0), value, it, None)

    await DirectorySink(root).publish(list(map(outgoing, decisions)))


@pytest.fixture
async def follower(tmp_path):
    made = DirectoryFollower(tmp_path / "out", Settings(), Wanted())
    yield made
    await made.aclose()


async def ids(follower, most=None):
    return [entry.id for entry in await follower.read(most)]


async def test_it_waits_for_the_output_and_follows_a_rotation(follower, tmp_path):
    out = tmp_path / "out"
    assert await ids(follower, 5) == []
    await publish(out, decision("a", x=0.1))
    assert await ids(follower) == ["a"]
    await publish(out, decision("b", x=0.1))
    (out / "decisions.jsonl").rename(out / "decisions.1")
    await publish(out, decision("c", x=0.1))
    assert await ids(follower) == ["b", "c"]
    (out / "decisions.jsonl").write_text("")
    assert await ids(follower) == []
    await publish(out, decision("d", x=0.1))
    assert await ids(follower) == ["d"]


async def test_half_a_line_waits_and_a_bad_one_is_passed(follower, tmp_path):
    (tmp_path / "out").mkdir()
    line = msgspec.json.encode(decision("a", x=0.1)) + b"\n"
    with (tmp_path / "out/decisions.jsonl").open("wb", 0) as file:
        file.write(b'\xff\n{"id": 1}\n' + line[:20])
        assert await ids(follower) == []
        file.write(line[20:])
    assert await ids(follower) == ["a"]


async def test_it_starts_with_the_latest_of_a_long_file(follower, tmp_path):
    (tmp_path / "out").mkdir()
    lines = msgspec.json.Encoder().encode_lines(decision(str(n), x=0.1) for n in range(30_000))
    (tmp_path / "out/decisions.jsonl").write_bytes(lines)
    assert await ids(follower, 2) == ["29998", "29999"]
    assert await ids(follower) == []


async def test_each_topic_is_filtered_by_its_own_band(tmp_path):
    await publish(tmp_path, decision("a", x=0.5, y=0.9), decision("b", "high", x=0.9))
    follower = DirectoryFollower(tmp_path, Settings(), Wanted({"y"}, {"high"}))
    [entry] = await follower.read(10)
    await follower.aclose()
    assert (entry.topic, entry.sender, entry.subject) == ("y", "a@example.com", "About a")


@pytest.mark.slow
async def test_a_pipe_gets_ranked_plain_lines_and_then_new_ones(tmp_path):
    config = write_config(tmp_path, output={"directory": "out"})
    decisions = decision("a", x=0.3), decision("none"), decision("b", "high", x=0.9)
    await publish(tmp_path / "out", *decisions, title="\x07[red]\t{}")
    in_background = ["sh", "-c", 'trap "" INT; exec "$@"', "sh"]  # as `&` starts it in a script
    command = [*in_background, *ROUTER, "tail", "--config", config]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as tail:  # noqa: ASYNC220 - nothing else runs
        try:
            rows = [tail.stdout.readline().rstrip("\n").split("\t")[1:] for _ in decisions]
            await publish(tmp_path / "out", decision("c", x=0.3))
            assert tail.stdout.readline().endswith("About c\n")
        finally:
            tail.terminate()
    assert rows[0] == ["0.9000", "high", "x", "svm", "b", "a@example.com", r"\x07[red] b"]
    assert [row[2] for row in rows] == ["x", "x", "(unrouted)"]
    assert tail.returncode == 0


@pytest.mark.slow
def test_a_misspelled_topic_is_refused(tmp_path, toy_model):
    config = directory_config(tmp_path, toy_model)
    done = router("tail", "--config", config, "--topic", "biling", "--once", check=False)
    assert done.returncode == 1
    assert "did you mean billing" in done.stderr
