import pytest
from aiokafka import TopicPartition
from confluent_kafka import TopicPartition as Position

from router.connectors.kafka.brokers import open_cluster
from router.connectors.kafka.client.fetching import scan


@pytest.fixture
def cluster(site):
    site.opened.append(open_cluster(site.settings().kafka))
    return site.opened[-1]


async def values(pieces):
    return [record.value async for _, records in pieces for record in records]


async def test_it_keeps_to_its_range_and_passes_what_retention_has_taken(site, cluster):
    site.fill(6)
    [deleted] = site.broker.admin().delete_records([Position(site.inbox, 0, 2)]).values()
    deleted.result()
    partition = TopicPartition(site.inbox, 0)
    assert await values(scan(cluster, {partition: 3}, {partition: 5})) == [b"3", b"4"]
    assert await values(scan(cluster, {partition: 0}, {partition: 4})) == [b"2", b"3"]
