"""The loop of `router tail`."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

from router.cli.tail.views import View
from router.connectors.tailing import Follower
from router.errors import RouterError, TransientError

_PAUSE_SECONDS = 0.5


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
