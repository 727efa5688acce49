"""The items now in an OPML file's feeds, labelled with their folders."""

import asyncio
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from router.config.reading import Reading
from router.connectors.feeds.addresses import shown
from router.connectors.feeds.network import Guard, Network
from router.connectors.feeds.opml import Subscription, read_opml
from router.connectors.feeds.settings import Feeds
from router.connectors.feeds.web import Web
from router.errors import RouterError
from router.message import Message
from router.pipeline.read.reader import Reader
from router.pipeline.read.split import split_feed
from router.terminal import printable
from router.training.datasets.copies import Gathering
from router.training.datasets.example import Dataset
from router.training.datasets.feed_name import feed_title, without_feed_name
from router.training.datasets.summary import reasons


def examples_from(path: Path, reading: Reading) -> Dataset:
    subscriptions, unusable = read_opml(path)
    filed = [each for each in subscriptions if each.folders]
    if not filed:
        raise RouterError(f"{path}: no feed is in a folder, and the folders are the topics")
    passed_over = Counter(
        {
            "feeds in no folder": len(subscriptions) - len(filed),
            "feeds that are not http or https": len(unusable),
        }
    )
    gathering, reader = Gathering(), Reader(reading)
    fetched = asyncio.run(_fetch_all(Web(Feeds(opml_file=path)), filed))
    for (address, name, folders), items in zip(filed, fetched, strict=True):
        if isinstance(items, RouterError):
            _say(f"cannot read {shown(address)}: {items}")
            passed_over["feeds that cannot be read"] += 1
            continue
        read = [each for each in reader.read_many(items) if isinstance(each, Message)]
        names = [name, *map(feed_title, items[:1])]
        with_text = [it for it in without_feed_name(read, names, address) if it.title or it.body]
        passed_over["items with no text"] += len(items) - len(with_text)
        for message in with_text:
            gathering.add(message, folders, address)
    examples = gathering.examples()
    if not examples:
        cause = f"; passed over: {reasons(passed_over)}" if passed_over.total() else ""
        raise RouterError(f"{path}: its feeds gave no items{cause}")
    learned = {topic for example in examples for topic in example.topics}
    if empty := sorted({folder for each in filed for folder in each.folders} - learned):
        _say(f"no items, and so no topic, for: {', '.join(empty)}")
    return Dataset(examples, +passed_over)


async def _fetch_all(web: Web, feeds: Sequence[Subscription]) -> list[list[bytes] | RouterError]:
    async def fetch(address: str) -> list[bytes] | RouterError:
        try:
            page = await web.get(address, Guard(Network()), {})
            assert page is not None  # the request had no conditions
            return await asyncio.to_thread(split_feed, page.content, shown(address), page.charset)
        except RouterError as error:
            return error

    return await asyncio.gather(*(fetch(feed.address) for feed in feeds))


def _say(line: str) -> None:
    print(printable(line), file=sys.stderr)
