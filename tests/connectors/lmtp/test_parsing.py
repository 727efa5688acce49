import asyncio
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router.connectors.lmtp.source import is_allowed, parse_path, read_data


def received(wire, max_bytes=1000, piece=3):
    """The message, and what is left for the next command."""

    async def run():
        reader = asyncio.StreamReader(limit=4)
        reading = asyncio.create_task(read_data(reader, max_bytes, lambda: None))
        for start in range(0, len(wire), piece):
            reader.feed_data(wire[start : start + piece])
            await asyncio.sleep(0)
        reader.feed_eof()
        return await reading, await reader.read()

    return asyncio.run(run())


lines = st.lists(st.lists(st.sampled_from([b".", b"a", b"\r", b"\0\xff"])).map(b"".join))


@pytest.mark.slow
@given(lines, st.integers(1, 20))
def test_any_message_arrives_as_it_was_however_the_network_cuts_it(lines, piece):
    message = b"".join(line + b"\r\n" for line in lines)
    wire = re.sub(rb"(?m)^\.", b"..", message) + b".\r\nQUIT\r\n"
    assert received(wire, len(message), piece) == (message, b"QUIT\r\n")
    if message:
        assert received(wire, len(message) - 1, piece) == (None, b"QUIT\r\n")


@pytest.mark.parametrize("false_end", [b"\n.\n", b"\n.\r\n", b"\r.\r\n"])
def test_only_a_dot_between_two_crlfs_ends_a_message(false_end):
    message = b"one" + false_end + b"MAIL FROM:<a@example.com>\r\n"
    assert received(message + b".\r\n") == (message, b"")


def test_a_dot_doubled_after_a_bare_line_feed_is_undone():
    assert received(b"a\n..b\n.c\r\n.\r\n")[0] == b"a\n.b\n.c\r\n"


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("FROM:<>", ("", 0)),
        ("from: <a@example.com> size=12 AUTH=<> RET=HDRS", ("a@example.com", 12)),
        ("FROM:a@example.com BODY=8BITMIME", ("a@example.com", 0)),
        ('FROM:<"a> SIZE=9"@example.com>', ('"a> SIZE=9"@example.com', 0)),
        ("FROM:<a..b.@example.com>", ("a..b.@example.com", 0)),
        ("FROM:<MAILER-DAEMON>", ("MAILER-DAEMON", 0)),
        ("TO:<a@example.com>", None),
        (None, None),
    ],
)
def test_paths(argument, expected):
    assert parse_path(argument, "FROM") == expected


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        ("Desk+News@Example.org", True),
        ("anyone@example.com", True),
        ("other@example.org", False),
        ("anyone@notexample.com", False),
        ("example.com", False),
    ],
)
def test_recipients_are_addresses_or_domains(address, expected):
    assert is_allowed(address, ["desk@example.org", "example.com"]) == expected
