import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.connectors.directory.layout import all_stored, file_name, is_folder_name
from router.connectors.directory.sink import DirectorySink
from router.errors import TransientError
from router.pipeline.envelope import Envelope, Outgoing
from tests.support.daemon import decision, decisions_in, files_limited_to


def records(name, value, *destinations):
    verdict = name and decision(name, grain=0.5)
    return [Outgoing(to, Envelope(value, "s", 0), value, verdict, None) for to in destinations]


def stored(root):
    return sorted(
        (str(path.parent.relative_to(root)), path.read_bytes())
        for path in root.rglob("*")
        if path.is_file() and path.name != "decisions.jsonl"
    )


@pytest.fixture
def root(tmp_path):
    return tmp_path / "out"


async def test_a_copy_for_each_destination_and_one_line_for_the_message(root):
    await DirectorySink(root).publish(records("a", b"text", "grain", "farm/wheat"))
    assert stored(root) == [("farm/wheat", b"text"), ("grain", b"text")]
    assert [line["id"] for line in decisions_in(root.parent)] == ["a"]


async def test_messages_that_share_an_id_are_both_kept_and_a_repeat_is_not(root):
    for value in b"one", b"two", b"one":
        await DirectorySink(root).publish(records("same", value, "grain"))
    assert stored(root) == [("grain", b"one"), ("grain", b"two")]


async def test_a_line_leads_back_to_its_message(root):
    names = ["a/b@x", "a.b@x", "../../etc", "体育"]
    await DirectorySink(root).publish([r for n in names for r in records(n, n.encode(), "grain")])
    found = dict(all_stored(root, [line["id"] for line in decisions_in(root.parent)] + ["absent"]))
    assert {name: path.read_text() for name, path in found.items()} == {n: n for n in names}


async def test_a_forwarded_message_has_no_folder_and_no_line(root):
    await DirectorySink(root).publish(records(None, b"text", ""))
    assert [path.read_bytes() for path in root.iterdir()] == [b"text"]


@pytest.mark.parametrize("size", [5000, 5], ids=["in a message", "in the lines"])
async def test_a_full_disk_leaves_nothing_torn(root, size):
    sink = DirectorySink(root)
    await sink.publish(records("first", b"x", "grain"))
    batch = [r for n in range(20) for r in records(f"m{n}", b"x" * size, "grain")]
    with files_limited_to(1000), pytest.raises(TransientError, match="cannot write to"):
        await sink.publish(batch)
    assert sink.health().state == "blocked"
    assert json.loads((root / "decisions.jsonl").read_text())["id"] == "first"
    assert {len(content) for _, content in stored(root)} <= {1, size}
    await sink.publish(batch)
    assert len(decisions_in(root.parent)) == len(stored(root)) == 21
    assert sink.health().state == "connected"


@pytest.mark.parametrize("whole", [b"", b'{"id": "kept"}\n'])
async def test_a_start_clears_what_a_kill_left(root, whole):
    (root / "grain").mkdir(parents=True)
    (root / "grain" / ".a.eml.router-part").write_text("half")
    (root / "decisions.jsonl").write_bytes(whole + b'{"id": "' + b"torn" * 50_000)
    await DirectorySink(root).prepare([])
    assert ((root / "decisions.jsonl").read_bytes(), stored(root)) == (whole, [])


async def test_several_writers_take_turns(root):
    batches = [[r for n in range(30) for r in records(f"m{n}", b"x", "a")] for _ in range(4)]
    await asyncio.gather(*(DirectorySink(root).publish(batch) for batch in batches))
    assert (len(decisions_in(root.parent)), len(stored(root))) == (120, 30)


@given(st.text(st.characters(), max_size=400), st.binary())
def test_any_id_makes_a_safe_name(message_id, content):
    name = file_name(message_id, content)
    assert is_folder_name(name) and name[0].isalnum() and len(name) < 100


@pytest.mark.parametrize(
    ("content", "suffix"),
    [
        (b"Received: by a\r\n\tfor b\r\nSubject: c\r\n\r\n", ".eml"),
        (b'\xef\xbb\xbf {"id": 1}', ".json"),
        (b"<item/>", ".xml"),
        (b"Note: plain words\nand more", ".txt"),
    ],
)
def test_the_suffix_says_what_opens_it(content, suffix):
    assert file_name("a", content).endswith(suffix)
