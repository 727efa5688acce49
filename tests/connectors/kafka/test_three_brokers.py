"""Real daemons on three brokers: replication 3, and a write needs two replicas.

The tests share one cluster, so they share one file, which CI gives to one process.
"""

import gzip
import io
import json
import signal
import subprocess
import sys
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import OffsetSpec

from benchmarks.chaos.commit_first import kill_in_mid_batch
from benchmarks.chaos.daemon_faults import wait_for_partitions
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.schedule import FAULTS
from benchmarks.chaos.stage import BOOTSTRAP_BROKER, SESSION_SECONDS, SHORT_TIMEOUTS, chaos_cluster
from benchmarks.chaos.trial import DELIVERIES, Trial, finish, play, staged, train_models
from tests.support.commands import ROUTER, wait_until
from tests.support.kafka import unique
from tests.support.needs import ROOT, missing
from tests.support.toy import story

pytestmark = pytest.mark.slow

RELEASED = "2338d1d"
ONE_DAEMON_AT_THE_DEFAULTS = Trial(daemons=1, kafka={})


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with chaos_cluster(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.spread_leaders()
    return shared_cluster


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return train_models(tmp_path_factory.mktemp("models"))


def describe(cluster, fleet):
    return cluster.admin().describe_consumer_groups([fleet.group])[fleet.group].result(30)


def uncommitted(cluster, topics):
    """How many records of these topics are behind an open transaction."""
    counts = cluster.topics()
    asked = {TopicPartition(t, n): OffsetSpec.latest() for t in topics for n in range(counts[t])}

    def total(level):
        ends = cluster.admin().list_offsets(asked, isolation_level=level)
        return sum(end.result(30).offset for end in ends.values())

    return total(IsolationLevel.READ_UNCOMMITTED) - total(IsolationLevel.READ_COMMITTED)


def test_an_output_under_its_minimum_of_replicas_makes_no_repeats(cluster, models, tmp_path):
    trial = Trial(daemons=1, trickle=0, kafka={"timeout_ms": 3000})
    with staged(trial, cluster, models, tmp_path) as stage:
        with cluster.frozen(3):
            cluster.wait_for_failover(3)
            # Only now, with no transaction open: Kafka could not end one in such a topic.
            stage.wait_for_flow()
            strict = [f"{fleet.group}.to.sport" for fleet in stage.fleets]
            cluster.configure(strict, {"min.insync.replicas": "3"})
            stage.surge()
            for [daemon] in (fleet.running for fleet in stage.fleets):

                def retries(daemon=daemon):
                    return [e for e in daemon.events("waiting to") if "REPLICAS" in e["cause"]]

                wait_until(lambda: len(retries()) >= 2)
                assert "to.sport" in retries()[-1]["cause"]
                assert json.loads(daemon.get("/readyz")[1])["status"] == "blocked"
        outcomes = finish(stage)
    assert [(o.passes, o.audit.duplicated) for o in outcomes] == [(True, 0)] * 2, outcomes


def test_the_only_bootstrap_broker_dies_in_a_transaction(cluster, models, tmp_path):
    with staged(ONE_DAEMON_AT_THE_DEFAULTS, cluster, models, tmp_path) as stage:
        stage.hold_in_mid_batch()
        assert uncommitted(cluster, stage.fleets[1].outputs()) > 0
        with cluster.stopped(BOOTSTRAP_BROKER):
            for fleet in stage.fleets:
                fleet.set_spool(works=True)
            stage.wait_for_flow()
            for fleet in stage.fleets:
                fleet.running[0].ready()
        outcomes = finish(stage)
    assert all(outcome.passes for outcome in outcomes), outcomes


def test_a_frozen_broker_costs_little_more_than_the_failover(cluster, models, tmp_path):
    """The broker leads a third of the partitions, and coordinates the at_least_once group."""
    trial = ONE_DAEMON_AT_THE_DEFAULTS._replace(trickle=200, pause=0.5)
    with staged(trial, cluster, models, tmp_path) as stage:
        broker_id = describe(cluster, stage.fleets[0]).coordinator.id

        def when(wait):
            wait()
            return time.monotonic()

        with cluster.frozen(broker_id), ThreadPoolExecutor() as pool:
            sent = stage.feeder.sent
            failed_over = when(lambda: cluster.wait_for_failover(broker_id))
            stage.feeder.probe()
            flows = [partial(wait_until, partial(it.has_passed, sent)) for it in stage.watchers]
            committed, *resumed = pool.map(when, [cluster.wait_for_accepted_commits, *flows])
            stage.wait_for_flow()
        outcomes = finish(stage)
        events = [event for fleet in stage.fleets for event in fleet.logged()]
    assert resumed[0] - failed_over < 15
    # Until Kafka has finished its own commit, no client's later output can be read.
    assert resumed[1] - committed < 15
    assert all(outcome.passes for outcome in outcomes), outcomes
    assert outcomes[0].audit.duplicated <= trial.trickle * trial.pause  # one batch
    assert not [event for event in events if "never retrieved" in event]


def test_a_new_group_routes_around_a_partition_with_no_leader(cluster, models, tmp_path):
    inbox = cluster.create_on(unique("inbox"), [[1], [2], [3]], {"min.insync.replicas": "1"})
    records = [
        {"value": json.dumps(story("sport", n)), "partition": n % 3, "headers": {"number": str(n)}}
        for n in range(30)
    ]
    cluster.produce(inbox, records)

    def fleet_for(delivery):
        settings = {"bootstrap_servers": cluster.brokers[1].address, "delivery": delivery}
        return Fleet(tmp_path / delivery, cluster, inbox, models, settings)

    with fleet_for(DELIVERIES[0]) as first, fleet_for(DELIVERIES[1]) as second:
        with cluster.frozen(3):
            cluster.wait_for_failover(3)
            assert cluster.partitions()[inbox, 2].leader == -1
            for daemon in [first.add(), second.add()]:
                wait_until(lambda d=daemon: d.metric("router_inputs_total") == 20, timeout=120)
        for fleet in first, second:
            fleet.drain(30)
            assert fleet.audit().passes(30, "exactly_once")


@pytest.fixture
def released(pytestconfig):
    """The command that runs the released router. Pytest's cache keeps its compiled kernels."""
    archive = subprocess.run(["git", "archive", RELEASED, "router"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        missing(f"commit {RELEASED} is not in this clone: git fetch --unshallow")
    folder = pytestconfig.cache.mkdir(f"router-{RELEASED}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return ["env", f"PYTHONPATH={folder}", sys.executable, "-P", "-m", "router"]


def test_an_exactly_once_group_is_upgraded_one_daemon_at_a_time(cluster, released, tmp_path):
    model = tmp_path / "released.model"
    model.write_bytes(gzip.decompress((ROOT / "tests/stored/model-1.gz").read_bytes()))
    kafka = {**SHORT_TIMEOUTS, "bootstrap_servers": cluster.address, "sasl": None}
    trial = Trial(["exactly_once"], kafka=kafka, program=released)

    with staged(trial, cluster, [model], tmp_path) as stage:
        [fleet] = stage.fleets
        first, second = fleet.running
        fleet.program = ROUTER

        def replace(old):
            stage.surge()
            fleet.retire(old)
            wait_for_partitions([new := fleet.add()])
            stage.surge()
            stage.wait_for_flow()
            return new

        new = replace(first)
        for zombie in second, new:  # each version must fence the other
            stage.surge()
            zombie.process.send_signal(signal.SIGSTOP)
            time.sleep(SESSION_SECONDS)
            stage.wait_for_flow()
            zombie.process.send_signal(signal.SIGCONT)
            wait_until(lambda: len(describe(cluster, fleet).members) == 2)
            stage.wait_for_flow()
        replace(second)
        [outcome] = finish(stage)
    assert outcome.passes, outcome


def test_a_short_chaos_run_passes_its_audit(cluster, models, tmp_path):
    episodes = (
        "freeze_daemon cut_network reload_model",
        "kill_daemon quota",
        "priority_window recreate_input",
    )
    with staged(Trial(), cluster, models, tmp_path) as stage:
        for names in episodes:
            play(tuple(FAULTS[name] for name in names.split()), stage)
        outcomes = finish(stage)
    for outcome in outcomes:
        assert outcome.passes, outcome
        assert outcome.audit.spooled >= 7 and outcome.audit.models == 2
        assert outcome.audit.witnessed > 0.99 * outcome.sent
        assert outcome.longest_stall["several_at_once"] > SESSION_SECONDS / 2


def test_the_audit_catches_a_daemon_that_commits_before_it_sends(cluster, models, tmp_path):
    outcome = kill_in_mid_batch(cluster, models, tmp_path)
    assert outcome.audit.lost > 0 and not outcome.passes
