import pytest
from aiokafka import TopicPartition
from confluent_kafka import TopicPartition as Position

from router.connectors.kafka.client.cluster import Cluster
from router.connectors.kafka.client.fetching import scan, scan_topics
from router.errors import RouterError


@pytest.fixture
def cluster(site):
    site.opened.append(Cluster(site.settings().kafka))
    return site.opened[-1]


async def values(pieces):
    return [record.value async for _, records in pieces for record in records]


async def test_whole_topics_are_read_with_no_group(site, cluster):
    site.fill(5, partitions=2)
    assert sorted(await values(scan_topics(cluster, [site.inbox]))) == [b"%d" % n for n in range(5)]
    assert site.committed() == [None, None]
    with pytest.raises(RouterError, match=f"no topic {site.out}"):
        await values(scan_topics(cluster, [site.inbox, site.out]))


async def test_it_keeps_to_its_range_and_passes_what_retention_has_taken(site, cluster):
    site.fill(6)
    [deleted] = site.broker.admin().delete_records([Position(site.inbox, 0, 2)]).values()
    deleted.result()
    partition = TopicPartition(site.inbox, 0)
    assert await values(scan(cluster, {partition: 3}, {partition: 5})) == [b"3", b"4"]
    assert await values(scan(cluster, {partition: 0}, {partition: 4})) == [b"2", b"3"]
