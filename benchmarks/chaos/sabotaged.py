"""The `router` program with its commit moved before its send, to show that the audit can fail."""

from router.cli.app import main
from router.connectors.base import Batch
from router.connectors.kafka.source import KafkaSource

_fetch = KafkaSource.fetch


async def _fetch_and_commit(source: KafkaSource, timeout: float) -> Batch | None:  # noqa: ASYNC109 - the protocol's name
    batch = await _fetch(source, timeout)
    if batch and batch.receipt:
        await source.acknowledge(batch)
        await source._member.commit_offsets(30)
    return batch


if __name__ == "__main__":
    KafkaSource.fetch = _fetch_and_commit  # type: ignore[method-assign]  # the sabotage itself
    main()
