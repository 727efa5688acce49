"""What can be done to a fleet. Each fault is over when its method returns."""

import random
import signal
import time

from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.relay import Relay
from tests.support.daemon import Daemon

SESSION_SECONDS = 3
TIMEOUT_SECONDS = 3
KINDS = "kill", "freeze", "add", "remove", "restart_broker", "cut", "reload"


class Faults:
    def __init__(self, fleet: Fleet, relay: Relay, chance: random.Random) -> None:
        self._fleet, self._relay, self._chance = fleet, relay, chance

    def kill(self) -> None:
        victim = self._victim()
        self._fleet.running.remove(victim)
        victim.stop(signal.SIGKILL)
        self._fleet.add()

    def freeze(self) -> None:
        """It wakes in the middle of a batch, as a zombie whose partitions are another's."""
        victim = self._victim()
        victim.process.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_SECONDS + self._chance.uniform(1.5, 3))
        victim.process.send_signal(signal.SIGCONT)

    def add(self) -> None:
        self._fleet.add().ready()

    def remove(self) -> None:
        if len(self._fleet.running) < 3:
            self._fleet.add()
        self._fleet.retire(self._victim())

    def restart_broker(self) -> None:
        self._fleet.broker.stop(self._chance.choice([signal.SIGKILL, signal.SIGTERM]))
        self._fleet.broker.start()

    def cut(self) -> None:
        self._relay.switch(self._chance.choice(["cut", "silent", "deaf"]))
        time.sleep(self._chance.uniform(0.5, 2) * TIMEOUT_SECONDS)
        self._relay.switch("open")

    def reload(self) -> None:
        self._fleet.swap_model()
        self._victim().process.send_signal(signal.SIGHUP)

    def _victim(self) -> Daemon:
        """One that has had partitions, if there is one. The draw is the same either way."""
        running = self._fleet.running
        at_work = [daemon for daemon in running if daemon.events("partitions assigned")] or running
        return at_work[int(self._chance.random() * len(at_work))]
