import pytest

from router.connectors.base import Health
from router.daemon.health import NO_PROGRESS_SECONDS, NO_PULSE_SECONDS, SLOW_BATCH_SECONDS, Monitor
from router.daemon.metrics import Metrics
from tests.support.memory_endpoints import Endpoint


class Watched:
    def __init__(self):
        self.now, self.source, self.sink = 0.0, Endpoint([]), Endpoint([])
        self.monitor = Monitor(Metrics("group"), clock=lambda: self.now)

    def after(self, seconds, pulse=True):
        self.now += seconds
        if pulse:
            self.monitor.pulse(self.source, self.sink)
        report = self.monitor.report()
        return report.condition, report.alive, report.ready


@pytest.fixture
def running():
    watched = Watched()
    watched.monitor.started()
    return watched


def test_a_slow_start_is_alive_but_not_ready():
    assert Watched().after(9999, pulse=False) == ("starting", True, False)


def test_idle_is_told_from_working(running):
    running.monitor.working()
    assert running.after(5) == ("working", True, True)
    running.monitor.succeeded()
    assert running.after(5) == ("idle", True, True)


def test_an_outage_of_any_length_fails_readiness_only(running):
    running.monitor.working()
    running.sink.state = "disconnected"
    assert running.after(10 * NO_PROGRESS_SECONDS) == ("disconnected", True, False)
    running.sink.state = "connected"
    assert running.after(1) == ("working", True, True)


def test_a_step_that_keeps_failing_is_blocked(running):
    running.monitor.failed()
    assert running.after(1) == ("blocked", True, False)


def test_while_input_waits_only_a_finished_batch_ends_a_failure(running):
    running.monitor.metrics.lag = {"inbox/0": 5}
    running.monitor.failed()
    running.monitor.succeeded()  # a fetch that brought nothing
    running.monitor.working()
    assert running.after(1) == ("blocked", True, False)
    running.monitor.succeeded()
    assert running.after(0.5) == ("working", True, True)


def test_a_batch_that_takes_long_is_not_work(running):
    running.monitor.working()
    assert running.after(SLOW_BATCH_SECONDS + 1) == ("blocked", True, False)


def test_a_batch_that_a_quota_slows_is_work_while_the_sink_gets_on(running):
    running.monitor.working()
    for parts in range(1, 100):
        running.sink.health = lambda parts=parts: Health(progress=parts)
        assert running.after(10) == ("working", True, True)
    assert running.after(SLOW_BATCH_SECONDS + 1) == ("blocked", True, False)


def test_a_batch_that_never_ends_is_stuck(running):
    running.monitor.working()
    assert running.after(NO_PROGRESS_SECONDS + 1) == ("stuck", False, False)


def test_a_frozen_event_loop_is_stuck(running):
    assert running.after(NO_PULSE_SECONDS + 1, pulse=False) == ("stuck", False, False)
