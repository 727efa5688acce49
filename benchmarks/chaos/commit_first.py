"""The negative control: a daemon that commits before it sends must fail the audit."""

import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.chaos.trial import Outcome, Trial, finish, staged
from tests.support.cluster import Cluster

_SABOTAGED = [sys.executable, "-m", "benchmarks.chaos.sabotaged"]


def kill_in_mid_batch(cluster: Cluster, models: Sequence[Path], folder: Path) -> Outcome:
    """A broken spool holds the daemon in a batch until it is killed. Another takes over."""
    trial = Trial(["at_least_once"], daemons=1, program=_SABOTAGED)
    with staged(trial, cluster, models, folder) as stage:
        [fleet] = stage.fleets
        [daemon] = fleet.running
        stage.hold_in_mid_batch()
        fleet.kill(daemon)
        fleet.set_spool(works=True)
        fleet.add()
        [outcome] = finish(stage)
    return outcome
