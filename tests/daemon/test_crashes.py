import json
import subprocess
import sys

import pytest
from structlog.testing import capture_logs

from router.daemon.crashes import CrashGuard
from tests.support.memory_endpoints import NumberProcessor, envelopes
from tests.support.needs import ROOT

pytestmark = pytest.mark.slow

# One life of a daemon: it sorts its arguments, and prints where each went.
LIFE = """
import json, os, pathlib, resource, sys
from router.daemon.crashes import CrashGuard
from router.daemon.logs import configure_logs
from tests.support.memory_endpoints import NumberProcessor, envelopes

class BatchProcessor(NumberProcessor):
    def process(self, batch):
        if any(each.value == b"9" for each in batch) and os.environ["KILL"]:
            os.kill(os.getpid(), 9)
        return super().process(batch)

configure_logs()
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
guard = CrashGuard(message_cpu_seconds=0.2, batch_cpu_seconds=0.5)
with guard.watching(pathlib.Path(sys.argv[1])):
    result = guard.process(BatchProcessor(), envelopes(*map(str.encode, sys.argv[2:])))
print(json.dumps([[out.value.decode(), out.destination] for out in result.outgoing]))
"""


def life(trace, *values, kill=""):
    done = subprocess.run(
        [sys.executable, "-c", LIFE, trace, *values],
        cwd=ROOT,
        capture_output=True,
        env={"KILL": kill},
    )
    return json.loads(done.stdout) if done.returncode == 0 else done.returncode


def test_an_exception_sets_aside_only_its_message_and_logs_none_of_it():
    with capture_logs() as logs:
        result = CrashGuard().process(NumberProcessor(), envelopes(b"1", b"private", b"2", b"3"))
    assert [out.destination for out in result.outgoing] == ["out", "crash", "out", "out"]
    assert result.outgoing[1].value == b"private"
    assert logs[0]["source"] == "memory/1" and "private" not in str(logs)


@pytest.mark.parametrize("poison", ["segfault", "spin"])
def test_a_message_that_kills_the_process_is_set_aside_by_the_next(tmp_path, poison):
    values = "1", poison, "2", poison
    assert life(tmp_path / "trace", *values) < 0
    expected = [["1", "out"], [poison, "crash"], ["2", "out"], [poison, "crash"]]
    assert life(tmp_path / "trace", *values) == expected
    assert not (tmp_path / "trace").exists()


def test_kills_from_outside_blame_no_message(tmp_path):
    trace = tmp_path / "trace"
    assert [life(trace, "9", kill="yes") for _ in range(2)] == [-9, -9]
    assert life(trace, "9") == [["9", "out"]]
    assert not trace.exists()


def test_a_trial_that_is_killed_from_outside_blames_no_message(tmp_path):
    (trace := tmp_path / "trace").write_text("an earlier crash")
    assert life(trace, "9", kill="yes") == 1  # TransientError, which the loop waits out
    assert life(trace, "9") == [["9", "out"]]


def test_with_nowhere_to_leave_a_trace_every_start_is_careful(tmp_path):
    assert life(tmp_path / "missing" / "trace", "segfault") == [["segfault", "crash"]]
