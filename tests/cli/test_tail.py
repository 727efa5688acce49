import asyncio
import io

import pytest
from rich.console import Console
from rich.live import Live

from router.cli.tail import Board, Lines, follow
from router.connectors.base import Entry
from router.errors import TransientError


def entry(name, priority, subject=""):
    return Entry(0, name, "sport", priority, "normal", "svm", subject=subject)


def screen(entries, most=100, width=120, height=24):
    console = Console(file=io.StringIO(), width=width, height=height)
    board = Board("title", most, Live(console=console, auto_refresh=False))
    board.show(entries)
    with console.capture() as captured:
        console.print(board)
    return captured.get().splitlines()


def test_the_highest_of_the_latest_fill_the_screen_once_each():
    priorities = {"old": 1.0, "b": 0.2, "c": 0.9, "d": 0.5}
    entries = [*map(entry, priorities, priorities.values()), entry("c", 0.9)]
    lines = screen(entries, most=3, height=5)
    assert [line.split()[-1] for line in lines[2:-1]] == ["c", "d"]
    assert "2 of the latest 3" in lines[-1]


@pytest.mark.parametrize("width", [80, 120])
def test_a_subject_stays_text_on_one_line(width):
    lines = screen([entry("a", 0.5, "[/b]:cat:\x1b[2J\n\u202e" + "long " * 99)], width=width)
    assert len(lines) == 4
    assert r"[/b]:cat:\x1b[2J\n\u202e" in lines[2]


@pytest.mark.parametrize("width", [70, 100])
def test_long_names_leave_room_for_the_subject(width):
    long = "x" * 60
    crowded = Entry(0, "a", long, 0.5, "normal", "rule", long, False, long, "twenty letters to see")
    assert "twenty letters to see" in screen([crowded], width=width)[2]


@pytest.mark.slow
async def test_an_outage_is_reported_once_and_waited_out(capsys):
    class Flaky:
        steps = iter([[], TransientError("no answer"), TransientError("no"), [entry("a", 0.5)]])

        async def read(self, most):
            step = next(self.steps, asyncio.CancelledError())
            if isinstance(step, BaseException):
                raise step
            return step

        async def aclose(self):
            pass

    with pytest.raises(asyncio.CancelledError):
        await follow(Flaky(), Lines(), 1, once=False, conceal=str)
    shown = capsys.readouterr()
    assert shown.err == "router: no answer\nrouter: following again\n"
    assert "\ta\t" in shown.out
