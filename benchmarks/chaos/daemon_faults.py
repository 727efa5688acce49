"""What can happen to a daemon. Each fault strikes every fleet, and is over when it returns."""

import signal
import time

from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.stage import SESSION_SECONDS, Stage
from tests.support.commands import wait_until
from tests.support.daemon import Daemon

_FEWEST, _MOST = 2, 3  # daemons in a fleet


def kill_daemon(stage: Stage) -> None:
    victims = _victims(stage)
    stage.surge()
    for fleet, victim in victims:
        fleet.kill(victim)
    for fleet in stage.fleets:
        if len(fleet.running) < _FEWEST:
            fleet.add()


def freeze_daemon(stage: Stage) -> None:
    """It wakes in the middle of a batch, after its partitions have gone to another."""
    victims = _victims(stage)
    stage.surge()
    for _, victim in victims:
        victim.process.send_signal(signal.SIGSTOP)
    time.sleep(SESSION_SECONDS + stage.chance.uniform(1, 2.5))
    for _, victim in victims:
        victim.process.send_signal(signal.SIGCONT)


def add_daemon(stage: Stage) -> None:
    wait_for_partitions([daemon for fleet in stage.fleets for daemon in fleet.running])
    for fleet in stage.fleets:
        if len(fleet.running) == _MOST:
            fleet.retire(fleet.running[0])
    added = [fleet.add() for fleet in stage.fleets]
    wait_until(lambda: any(daemon.events("model loaded") for daemon in added), timeout=180)
    stage.surge()
    wait_for_partitions(added)


def stop_daemon(stage: Stage) -> None:
    victims = _victims(stage)
    stage.surge()
    for fleet, victim in victims:
        fleet.retire(victim)
        if len(fleet.running) < _FEWEST:
            fleet.add()


def reload_model(stage: Stage) -> None:
    """The daemons notice the new file by themselves."""
    for fleet in stage.fleets:
        fleet.swap_model()
    stage.surge()
    time.sleep(2)


def priority_window(stage: Stage) -> None:
    """A daemon with a window joins, routes a surge, and is killed in the next one."""
    opened = time.time()
    added = [fleet.add(priority={"window_ms": 1000}) for fleet in stage.fleets]
    wait_for_partitions(added)
    stage.surge()
    stage.wait_for_flow()
    stage.surge()
    for fleet, daemon in zip(stage.fleets, added, strict=True):
        fleet.kill(daemon)
        fleet.windows.append((opened, time.time()))


def break_spool(stage: Stage) -> None:
    for fleet in stage.fleets:
        fleet.set_spool(works=False)
    stage.surge()
    time.sleep(2)
    for fleet in stage.fleets:
        fleet.set_spool(works=True)


def _victims(stage: Stage) -> list[tuple[Fleet, Daemon]]:
    """One daemon of each fleet, once all have joined, so that there is one to take over."""
    wait_for_partitions([daemon for fleet in stage.fleets for daemon in fleet.running])
    draw = stage.chance.random()
    return [(fleet, fleet.running[int(draw * len(fleet.running))]) for fleet in stage.fleets]


def wait_for_partitions(daemons: list[Daemon]) -> None:
    wait_until(lambda: all(map(_has_partitions, daemons)) or time.sleep(0.2), timeout=240)


def _has_partitions(daemon: Daemon) -> bool:
    return bool(daemon.events("partitions assigned"))
