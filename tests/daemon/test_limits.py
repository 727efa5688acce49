"""Small files that once stopped the daemon, or took gigabytes."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.support.commands import wait_until
from tests.support.daemon import Daemon, decisions_in, directory_config, drop
from tests.support.needs import shared

pytestmark = pytest.mark.slow

NAMES = "bzip2-block.avro date-out-of-range.xlsx dictionary.parquet nested-fixed.avro slow.avro"


def megabytes(pid):
    """Of the process and the children that it has now."""
    try:
        status = Path(f"/proc/{pid}/status").read_text()
        tasks = Path(f"/proc/{pid}/task").glob("*/children")
        children = [child for task in tasks for child in task.read_text().split()]
    except OSError:
        return 0
    own = int(status.partition("VmRSS:")[2].split()[0]) / 1024 if "VmRSS" in status else 0
    return own + sum(map(megabytes, children))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a child's memory")
def test_each_is_one_dead_letter_and_the_daemon_goes_on(tmp_path, toy_model):
    peak = 0

    def has_decided(count):
        nonlocal peak
        peak = max(peak, megabytes(daemon.process.pid))
        return len(decisions_in(tmp_path)) >= count

    with Daemon(directory_config(tmp_path, toy_model)) as daemon:
        daemon.ready()
        for count, name in enumerate(NAMES.split(), 1):
            shutil.copyfile(shared(f"limits/{name}"), tmp_path / "in" / name)
            wait_until(lambda count=count: has_decided(count), timeout=120)
        drop(tmp_path, "sport", [1])
        wait_until(lambda: has_decided(6))
        assert daemon.stop() == 0
    assert [it["status"] for it in decisions_in(tmp_path)] == ["unreadable"] * 5 + ["routed"]
    assert 0 < peak < 900
