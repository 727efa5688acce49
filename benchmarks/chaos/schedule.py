"""Which faults strike, and in what order."""

import random
from collections.abc import Callable

from benchmarks.chaos import cluster_faults, daemon_faults
from benchmarks.chaos.stage import Stage

Fault = Callable[[Stage], None]
# Faults that follow each other with no time to recover in between.
Episode = tuple[Fault, ...]

# How often each fault strikes alone in a round. Those that restart a broker take the longest.
_ALONE: dict[Fault, int] = {
    daemon_faults.kill_daemon: 2,
    daemon_faults.freeze_daemon: 2,
    daemon_faults.add_daemon: 1,
    daemon_faults.stop_daemon: 1,
    daemon_faults.reload_model: 1,
    daemon_faults.priority_window: 1,
    daemon_faults.break_spool: 1,
    cluster_faults.cut_network: 2,
    cluster_faults.kill_broker: 1,
    cluster_faults.kill_bootstrap_broker: 1,
    cluster_faults.freeze_broker: 1,
    cluster_faults.rolling_restart: 1,
    cluster_faults.reassign: 1,
    cluster_faults.too_few_replicas: 1,
    cluster_faults.leaderless_input: 1,
    cluster_faults.quota: 1,
}
# A round also has three pairs: one fault of a daemon and one of the cluster, in either order.
_PAIRS = 3
_PAIRED = (
    (daemon_faults.kill_daemon, daemon_faults.freeze_daemon, daemon_faults.stop_daemon),
    (cluster_faults.cut_network, cluster_faults.freeze_broker, cluster_faults.reassign),
)
FAULTS = {fault.__name__: fault for fault in _ALONE}
ROUND = sum(_ALONE.values()) + 2 * _PAIRS


def schedule(faults: int, seed: int) -> list[Episode]:
    """Shuffled rounds, so that no kind is left out."""
    chance = random.Random(seed)
    episodes: list[Episode] = []
    left = faults
    while left:
        alone = [(fault,) for fault, count in _ALONE.items() for _ in range(count)]
        pairs = [tuple(chance.sample([*map(chance.choice, _PAIRED)], 2)) for _ in range(_PAIRS)]
        for episode in chance.sample([*alone, *pairs], len(alone) + len(pairs)):
            if left:
                episodes.append(episode[:left])
                left -= len(episodes[-1])
    return episodes


def kind_of(episode: Episode) -> str:
    return episode[0].__name__ if len(episode) == 1 else "two_in_a_row"
