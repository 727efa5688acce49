import pytest

from benchmarks.chaos.audit import audit
from benchmarks.chaos.faults import KINDS
from benchmarks.chaos.trial import Trial, run, schedule, train_models
from tests.support.kafka import Broker


@pytest.fixture(scope="module")
def own_broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("restarted")) as started:
        yield started


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return train_models(tmp_path_factory.mktemp("models"))


@pytest.mark.parametrize(
    ("delivery", "faults"),
    [
        ("at_least_once", ["reload", "kill", "cut", "remove"]),
        ("exactly_once", ["reload", "freeze", "kill", "restart_broker"]),
    ],
)
def test_a_short_run_passes_its_audit(own_broker, models, tmp_path, delivery, faults):
    found = run(Trial(delivery, 8000, faults, seed=1), own_broker, models, tmp_path).audit
    assert found.passes(8000, delivery), found
    assert (found.spooled, found.models) == (4, 2)


def test_the_audit_sees_each_kind_of_fault(site):
    site.broker.create(site.inbox)
    inputs = [{"value": b"%d" % n, "headers": {"number": str(n)}} for n in range(5)]
    site.broker.produce(site.inbox, inputs)
    outputs = [
        {"value": value, "headers": {"router.source": f"{site.inbox}/0/{n}", "router.model": "m"}}
        for n, value in [(1, b"1"), (0, b"0"), (1, b"1"), (2, b"two"), (4, b"4")]
    ]
    site.broker.produce(site.broker.create(site.out), outputs)

    found = audit(site.broker, site.inbox, [site.out])

    assert (found.lost, found.duplicated, found.altered, found.out_of_order) == (1, 1, 1, 1)
    duplicates_only = found._replace(lost=0, altered=0, out_of_order=0)
    assert duplicates_only.passes(5, "at_least_once")
    assert not duplicates_only.passes(5, "exactly_once")
    assert not found.passes(5, "at_least_once")


def test_a_schedule_has_every_kind_and_follows_its_seed():
    assert sorted(schedule(14, seed=3)) == sorted(KINDS * 2)
    assert schedule(14, seed=3) == schedule(14, seed=3) != schedule(14, seed=4)
