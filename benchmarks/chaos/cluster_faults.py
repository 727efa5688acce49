"""What can happen to the cluster and the network. Each fault is over when it returns."""

import signal
import time

from benchmarks.chaos.feeder import PARTITIONS
from benchmarks.chaos.fragile import FRAGILE_BROKER
from benchmarks.chaos.stage import BOOTSTRAP_BROKER, TIMEOUT_SECONDS, USER, Stage
from tests.support.kafka_admin import limit_producer

_QUOTA = 200_000  # bytes a second, for each broker
_DESTROYED = 100  # records


def cut_network(stage: Stage) -> None:
    """To one broker or to all: connections are closed, silenced, or lose the answers."""
    relays = stage.chance.sample(stage.relays, stage.chance.choice([1, len(stage.relays)]))
    mode = stage.chance.choice(["cut", "silent", "deaf"])
    stage.surge()
    for relay in relays:
        relay.switch(mode)
    time.sleep(stage.chance.uniform(0.3, 1.5) * TIMEOUT_SECONDS)
    for relay in relays:
        relay.switch("open")


def kill_broker(stage: Stage) -> None:
    _kill(stage, _other_broker(stage))


def kill_bootstrap_broker(stage: Stage) -> None:
    _kill(stage, BOOTSTRAP_BROKER)


def freeze_broker(stage: Stage) -> None:
    """It stays frozen until the daemons have gone on without it."""
    stage.surge()
    with stage.cluster.frozen(stage.chance.choice(list(stage.cluster.brokers))):
        stage.wait_for_flow()
    stage.cluster.spread_leaders()


def rolling_restart(stage: Stage) -> None:
    for broker_id in stage.cluster.brokers:
        stage.surge()
        with stage.cluster.stopped(broker_id, signal.SIGTERM):
            pass
    stage.cluster.spread_leaders()


def reassign(stage: Stage) -> None:
    """Every leader and coordinator moves, and one input partition leaves a broker and returns."""
    cluster, inbox = stage.cluster, stage.feeder.topic
    rotated = {
        key: [*partition.replicas[1:], partition.replicas[0]]
        for key, partition in cluster.partitions().items()
    }
    moved = inbox, stage.chance.randrange(PARTITIONS)
    stage.surge()
    cluster.reassign({**rotated, moved: rotated[moved][:-1]})
    cluster.spread_leaders()
    cluster.reassign({moved: rotated[moved]})


def too_few_replicas(stage: Stage) -> None:
    """One output of each fleet needs all three replicas, and a broker is away."""
    cluster, broker_id = stage.cluster, _other_broker(stage)
    strict = [fleet.outputs()[-1] for fleet in stage.fleets]
    cluster.configure(strict, {"min.insync.replicas": "3"})
    with cluster.frozen(broker_id):
        cluster.wait_for_failover(broker_id)
        stage.surge()
        time.sleep(1.5 * TIMEOUT_SECONDS)
    cluster.configure(strict, {"min.insync.replicas": "2"})
    cluster.spread_leaders()


def leaderless_input(stage: Stage) -> None:
    """An input partition is left with one replica, whose broker is away for a while."""
    cluster, broker_id = stage.cluster, _other_broker(stage)
    partition = stage.feeder.topic, stage.chance.randrange(PARTITIONS)
    replicas = cluster.partitions()[partition].replicas
    cluster.reassign({partition: [broker_id]})
    stage.surge()
    with cluster.frozen(broker_id):
        cluster.wait_for_failover(broker_id)
        time.sleep(TIMEOUT_SECONDS)
    cluster.reassign({partition: replicas})
    cluster.spread_leaders()


def quota(stage: Stage) -> None:
    limit_producer(stage.cluster.address, USER, _QUOTA)
    stage.surge()
    stage.wait_for_flow()
    limit_producer(stage.cluster.address, USER, None)


def truncate_input(stage: Stage) -> None:
    """A broker is killed, and comes back without the last records of a partition."""
    fragile, cluster = stage.fragile, stage.cluster
    kept = fragile.send(_DESTROYED)
    fragile.send(_DESTROYED)
    stage.wait_for_fragile_records()
    stage.surge()
    with cluster.stopped(FRAGILE_BROKER):
        cluster.brokers[FRAGILE_BROKER].cut_log(fragile.topic, 0, kept)
    _refill(stage, _DESTROYED)
    cluster.spread_leaders()


def recreate_input(stage: Stage) -> None:
    """A topic is deleted, made again and refilled, as quickly as the cluster allows."""
    end = stage.fragile.send(_DESTROYED)
    stage.wait_for_fragile_records()
    stage.surge()
    stage.cluster.delete(stage.fragile.topic)
    stage.fragile.create()
    _refill(stage, end)


def _refill(stage: Stage, destroyed: int) -> None:
    """Past the old end, so that no offset is out of range."""
    stage.fragile.send(destroyed + _DESTROYED)
    stage.wait_for_fragile_records()


def _kill(stage: Stage, broker_id: int) -> None:
    """It stays down until the daemons have gone on without it."""
    stage.surge()
    with stage.cluster.stopped(broker_id):
        stage.wait_for_flow()
    stage.cluster.spread_leaders()


def _other_broker(stage: Stage) -> int:
    return stage.chance.choice([n for n in stage.cluster.brokers if n != BOOTSTRAP_BROKER])
