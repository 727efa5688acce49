"""Everything that a fault can strike: the cluster, the network, the fleets and their traffic."""

import random
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.chaos.feeder import CYCLE, SURGE_SECONDS, Feeder
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.fragile import FragileInput
from benchmarks.chaos.relay import Relay
from benchmarks.chaos.watcher import Watcher
from benchmarks.chaos.witness import Witness
from tests.support.cluster import Cluster
from tests.support.commands import wait_until

SESSION_SECONDS = 3
TIMEOUT_SECONDS = 3
SHORT_TIMEOUTS = {
    "session_timeout_ms": SESSION_SECONDS * 1000,
    "timeout_ms": TIMEOUT_SECONDS * 1000,
}
BOOTSTRAP_BROKER = 1
USER = "router"

_RETRY = "waiting to try again"
_PASSWORD = "chaos"
_LOGIN_MODULE = "org.apache.kafka.common.security.plain.PlainLoginModule"
# The limits of a managed service hold throughout: small requests, and logins that expire.
_PROPERTIES = {
    "socket.request.max.bytes": 1_046_528,
    "connections.max.reauth.ms": 20_000,
    "sasl.enabled.mechanisms": "PLAIN",
    "listener.name.relayed.plain.sasl.jaas.config": (
        f'{_LOGIN_MODULE} required user_{USER}="{_PASSWORD}";'
    ),
    "num.io.threads": 2,
    "quota.window.num": 2,  # so that a quota bites within a second
}


def chaos_cluster(folder: Path) -> Cluster:
    return Cluster(folder, _PROPERTIES, listeners={"RELAYED": "SASL_PLAINTEXT"})


@contextmanager
def relays_to(cluster: Cluster) -> Iterator[list[Relay]]:
    with ExitStack() as stack:
        yield [
            stack.enter_context(Relay(broker.relay_port, broker.ports["RELAYED"]))
            for broker in cluster.brokers.values()
        ]


def daemon_settings(cluster: Cluster) -> dict[str, Any]:
    """The daemons are told of one broker, and reach all three through the relays."""
    return {
        "bootstrap_servers": f"127.0.0.1:{cluster.brokers[BOOTSTRAP_BROKER].relay_port}",
        "sasl": {"mechanism": "PLAIN", "username": USER, "password": _PASSWORD},
    }


@dataclass
class Stage:
    cluster: Cluster
    relays: list[Relay]
    feeder: Feeder
    fragile: FragileInput
    witness: Witness
    fleets: list[Fleet]
    watchers: list[Watcher]
    chance: random.Random
    surge_size: int

    def surge(self) -> None:
        """Starts a surge of messages, and returns in the middle of it: the moment to strike."""
        self.feeder.surge(self.surge_size)
        time.sleep(self.chance.uniform(0.2, 0.9) * SURGE_SECONDS)

    def hold_in_mid_batch(self) -> None:
        """Breaks the spools, and returns when each fleet has a batch that it cannot finish."""
        for fleet in self.fleets:
            fleet.set_spool(works=False)
        retries = [fleet.logged()[_RETRY] for fleet in self.fleets]
        self.feeder.surge(max(self.surge_size, CYCLE))
        for fleet, before in zip(self.fleets, retries, strict=True):
            wait_until(lambda f=fleet, n=before: f.logged()[_RETRY] > n, timeout=240)

    def wait_for_flow(self, since: int | None = None) -> None:
        """Returns when every fleet has delivered a new message from each partition.

        New means sent from now on, or from the message with the number `since` on.
        """
        number = self.feeder.sent if since is None else since
        self.feeder.probe()

        def flows() -> bool:
            for fleet in self.fleets:
                fleet.require_running()
            return all(watcher.has_passed(number) for watcher in self.watchers)

        wait_until(lambda: flows() or time.sleep(0.1), timeout=240)

    def wait_for_fragile_records(self) -> None:
        """What is destroyed before anyone could read it is no client's loss."""
        wait_until(lambda: all(self.fragile.held.keys() <= it.seen for it in self.watchers), 240)
