"""The `router` program with its commit moved before its send, to show that the audit can fail."""

from contextlib import suppress

from aiokafka.errors import KafkaError

import router.connectors.kafka.endpoints
from router.cli.app import main
from router.connectors.base import Batch
from router.connectors.kafka.commit import commit_offsets
from router.connectors.kafka.source import KafkaSource


class CommitsFirst(KafkaSource):
    async def fetch(self, timeout: float) -> Batch | None:  # noqa: ASYNC109 - the protocol's name
        batch = await super().fetch(timeout)
        if batch and batch.receipt and self._poller:
            await self.acknowledge(batch)
            with suppress(KafkaError):
                await commit_offsets(self._poller.member.consumer, self._claims)
        return batch


if __name__ == "__main__":
    router.connectors.kafka.endpoints.KafkaSource = CommitsFirst  # type: ignore[misc]  # the sabotage itself
    main()
