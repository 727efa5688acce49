"""Which faults strike, and in what order."""

import random
from collections.abc import Callable

from benchmarks.chaos import cluster_faults, daemon_faults
from benchmarks.chaos.stage import Stage

Fault = Callable[[Stage], None]
Episode = tuple[Fault, ...]  # faults that strike at the same time

# Faults of one layer would undo each other's work, but those of different layers can overlap.
# Each has the number of overlaps that it joins in a round. Starting a process takes the longest.
_OVERLAPS = 21
_LAYERS: list[dict[Fault, int]] = [
    {
        cluster_faults.kill_broker: 1,
        cluster_faults.kill_bootstrap_broker: 1,
        cluster_faults.rolling_restart: 0,
        cluster_faults.freeze_broker: 4,
        cluster_faults.reassign: 3,
        cluster_faults.too_few_replicas: 3,
        cluster_faults.leaderless_input: 2,
        cluster_faults.quota: 4,
        cluster_faults.truncate_input: 1,
        cluster_faults.recreate_input: 2,
    },
    {
        daemon_faults.kill_daemon: 5,
        daemon_faults.freeze_daemon: 13,
        daemon_faults.stop_daemon: 1,
        daemon_faults.add_daemon: 1,
        daemon_faults.priority_window: 1,
    },
    {cluster_faults.cut_network: 21},
    {daemon_faults.reload_model: 7, daemon_faults.break_spool: 14},
]
FAULTS = {fault.__name__: fault for layer in _LAYERS for fault in layer}
ROUND = len(FAULTS) + _OVERLAPS * len(_LAYERS)


def schedule(faults: int, seed: int) -> list[Episode]:
    """In each round every fault strikes once alone. The rest overlap, one from each layer."""
    chance = random.Random(seed)
    episodes: list[Episode] = []
    left = faults
    while left:
        turns = [chance.sample([*layer], _OVERLAPS, counts=layer.values()) for layer in _LAYERS]
        one_round = [*((fault,) for fault in FAULTS.values()), *zip(*turns, strict=True)]
        chance.shuffle(one_round)
        for episode in one_round:
            if left:
                episodes.append(episode[:left])
                left -= len(episodes[-1])
    return episodes


def kind_of(episode: Episode) -> str:
    return episode[0].__name__ if len(episode) == 1 else "several_at_once"
