"""Which faults strike, and in what order."""

import random
from collections.abc import Callable

from benchmarks.chaos import cluster_faults, daemon_faults
from benchmarks.chaos.stage import Stage

Fault = Callable[[Stage], None]
Episode = tuple[Fault, ...]  # faults that strike at the same time

# Faults of one layer would undo each other's work. Those of different layers can overlap.
_LAYERS: list[list[Fault]] = [
    [
        cluster_faults.kill_broker,
        cluster_faults.kill_bootstrap_broker,
        cluster_faults.freeze_broker,
        cluster_faults.rolling_restart,
        cluster_faults.reassign,
        cluster_faults.too_few_replicas,
        cluster_faults.leaderless_input,
        cluster_faults.quota,
    ],
    [
        daemon_faults.kill_daemon,
        daemon_faults.freeze_daemon,
        daemon_faults.stop_daemon,
        daemon_faults.add_daemon,
        daemon_faults.priority_window,
    ],
    [cluster_faults.cut_network],
    [daemon_faults.reload_model, daemon_faults.break_spool],
]
FAULTS = {fault.__name__: fault for layer in _LAYERS for fault in layer}
_OVERLAPS = len(_LAYERS[0])  # in a round, so that each fault of the brokers is in one
ROUND = len(FAULTS) + _OVERLAPS * len(_LAYERS)


def schedule(faults: int, seed: int) -> list[Episode]:
    """In each round every fault strikes once alone, and again with one of each other layer."""
    chance = random.Random(seed)
    episodes: list[Episode] = []
    left = faults
    while left:
        turns = [chance.sample(layer, len(layer)) * _OVERLAPS for layer in _LAYERS]
        overlaps = list(zip(*turns, strict=False))[:_OVERLAPS]
        one_round: list[Episode] = [*((fault,) for fault in FAULTS.values()), *overlaps]
        chance.shuffle(one_round)
        for episode in one_round:
            if left:
                episodes.append(episode[:left])
                left -= len(episodes[-1])
    return episodes


def kind_of(episode: Episode) -> str:
    return episode[0].__name__ if len(episode) == 1 else "several_at_once"
