"""The parts of the chaos trial. test_three_brokers.py has a short run of it."""

from collections import Counter

import pytest

from benchmarks.chaos.audit import audit
from benchmarks.chaos.schedule import FAULTS, ROUND, schedule


@pytest.mark.slow
def test_the_audit_sees_each_kind_of_fault(site):
    site.broker.create(site.inbox)
    inputs = [{"value": b"%d" % n, "headers": {"number": str(n)}} for n in range(5)]
    site.broker.produce(site.inbox, inputs)
    outputs = [
        {
            "value": value,
            "headers": {
                "router.source": f"{site.inbox}/0/{n}",
                "router.model": "m",
                "number": str(n),
            },
        }
        for n, value in [(1, b"1"), (0, b"0"), (1, b"1"), (2, b"two"), (4, b"4")]
    ]
    site.broker.produce(site.broker.create(site.out), outputs)

    witnessed = {(f"{site.inbox}/0/0", 0), (f"{site.inbox}/0/0", 9)}  # one offset, used twice
    found = audit(site.broker, site.inbox, [site.out], witnessed=witnessed)

    assert (found.lost, found.duplicated, found.altered, found.out_of_order) == (1, 1, 1, 1)
    assert found.missed == 1
    duplicates_only = found._replace(lost=0, missed=0, altered=0, out_of_order=0)
    assert not duplicates_only._replace(missed=1).passes(5, "at_least_once")
    assert duplicates_only.passes(5, "at_least_once")
    assert not duplicates_only.passes(5, "exactly_once")
    assert not found.passes(5, "at_least_once")


def test_a_schedule_has_every_kind_and_follows_its_seed():
    episodes = schedule(2 * ROUND, seed=3)
    alone = Counter(episode[0] for episode in episodes if len(episode) == 1)
    assert all(alone[fault] >= 2 for fault in FAULTS.values())
    assert episodes == schedule(2 * ROUND, seed=3) != schedule(2 * ROUND, seed=4)
    assert [sum(map(len, schedule(count, seed=3))) for count in range(60)] == list(range(60))
