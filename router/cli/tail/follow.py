"""The loop of `router tail`."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

from router.cli.tail.views import View
from router.config.settings import Settings
from router.connectors.tailing import Follower, Wanted
from router.errors import RouterError, TransientError

_PAUSE_SECONDS = 0.5


def open_follower(settings: Settings, wanted: Wanted) -> Follower:
    output = settings.output
    if output.directory:
        from router.connectors.directory.tail import DirectoryFollower

        return DirectoryFollower(output.directory, settings, wanted)
    if not output.is_kafka:
        raise RouterError("tail follows Kafka and directory outputs, and this one is IMAP")
    from router.connectors.kafka.tail import KafkaFollower

    return KafkaFollower(settings, wanted)


async def follow(
    follower: Follower, view: View, last: int, *, once: bool, conceal: Callable[[str], str]
) -> None:
    """An output that cannot be read at the start is an error. A later outage is waited out."""
    async with aclosing(follower):
        try:
            view.show(await follower.read(last))
        except TransientError as error:
            raise RouterError(str(error)) from None
        trouble = ""
        while not once:
            before, entries = trouble, []
            try:
                entries, trouble = await follower.read(view.most), ""
            except TransientError as error:
                trouble = trouble or conceal(str(error))
            if trouble != before:
                view.report(trouble)
            view.show(entries)
            # A view that takes everything must keep up with a busy stream.
            await asyncio.sleep(0.05 if entries and view.most is None else _PAUSE_SECONDS)
