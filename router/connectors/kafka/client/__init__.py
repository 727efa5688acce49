"""A Kafka client, made of aiokafka's connections, request classes and record decoder.

It knows nothing of messages, settings or metrics. aiokafka's own consumer and producer cannot keep
the router's promises:

- Their transactions carry no group generation (KIP-447), so a replaced member can still commit.
- A transaction commits even after one of its sends has failed.
- When one batch cannot be decoded, `getmany` drops what it had taken from the other partitions.
- They follow neither leader epochs nor topic ids, so they skip records when a log is cut short or
  a topic is made again.
- Heartbeats share the application's event loop, and stop while it is busy.
- They wait 40 s for a frozen broker, cannot be stopped in an outage, ignore quotas and the end of
  a SASL session, and hide why a connection failed.

From the bottom up: `protocol`, `cluster`, `admin`, `fetching`, `group`, `encoding`, `producer`.
"""
