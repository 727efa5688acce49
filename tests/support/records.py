"""Outgoing messages as the Kafka sink encodes them, with no broker."""

import numpy as np
from aiokafka.record.default_records import DefaultRecordBatch

from router.connectors.kafka.client.encoding import RecordBatch
from router.connectors.kafka.headers import packed


def batch_of(records, room=1 << 30):
    return RecordBatch(packed(records), np.arange(len(records)), room, "none")


def headers_of(records):
    batch = batch_of(records)
    batch.seal(1, 0, 0, False)
    return [dict(read.headers) for read in DefaultRecordBatch(bytes(batch.data))]
