"""The items now in some feeds, labelled with the folders that an OPML file puts them in."""

import asyncio
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from msgspec.structs import replace

from router.config.reading import Reading
from router.connectors.feeds.connector import Feeds, shown, web_address
from router.connectors.feeds.fetching import Guard, Network, Web
from router.connectors.feeds.opml import Subscription, read_opml
from router.errors import RouterError
from router.message import Message
from router.pipeline.read.feed.display import display_of
from router.pipeline.read.reader import Reader
from router.pipeline.read.split import split_feed
from router.terminal import say
from router.training.datasets.example import Dataset
from router.training.datasets.remote import is_address

_NAME_PARTS = re.compile(r"\s+[-–—|:»>·]\s+|:\s+")  # "Courier - Sport" signs itself "Courier"
# Scripts that have no spaces have no word boundaries either.
_NO_LETTER_BEFORE, _NO_LETTER_AFTER = r"(?<![a-zß-ӿ0-9])", r"(?![a-zß-ӿ0-9])"


def without_feed_name(
    messages: Sequence[Message], names: Iterable[str], address: str
) -> list[Message]:
    """Removes the feed's name if most items have it. If only a few do, it may be their subject.

    Authors are removed too, since they would let a model recognise the feed instead of the topic.
    """
    parts = {part.strip() for name in names for part in (name, *_NAME_PARTS.split(name))}
    host = (urlsplit(address).hostname or "").removeprefix("www.")
    own_addresses = rf"(?:https?://)?(?:www\.)?{_NO_LETTER_BEFORE}{re.escape(host)}\b[!-~]*"
    signs = [own_addresses]
    for part in sorted(filter(None, parts), key=len, reverse=True):
        sign = re.compile(f"{_NO_LETTER_BEFORE}{re.escape(part)}{_NO_LETTER_AFTER}", re.IGNORECASE)
        texts = (f"{message.title}\n{message.body}" for message in messages)
        if 2 * sum(bool(sign.search(text)) for text in texts) > len(messages):
            signs.append(sign.pattern)
    masthead = re.compile("|".join(signs), re.IGNORECASE)
    unsigned = []
    for message in messages:
        title, body = (masthead.sub(" ", it).strip() for it in (message.title, message.body))
        unsigned.append(replace(message, title=title, body=body, sender="", sender_name=""))
    return unsigned


def load_feeds(source: str, reading: Reading, *, labelled: bool = True) -> Dataset:
    """`source` is a feed's address or a list of feeds. Only feeds in a folder give examples."""
    if is_address(source):
        try:
            subscriptions, unusable = [Subscription(web_address(source), "", ())], list[int]()
        except ValueError as error:
            raise RouterError(f"a feed's address {error}") from None
    else:
        subscriptions, unusable = read_opml(Path(source))
    path = shown(source) if is_address(source) else source
    filed = [each for each in subscriptions if each.folders or not labelled]
    if not filed:
        raise RouterError(
            f"{path}: no feed is in a folder, and the folders are the topics; "
            "give it as --unlabelled, and describe the topics with --topics"
        )
    dataset, reader = Dataset(), Reader(reading)
    dataset.passed_over["feeds in no folder"] = len(subscriptions) - len(filed)
    dataset.passed_over["feeds that are not http or https"] = len(unusable)
    fetched = asyncio.run(_fetch_all(Web(Feeds(addresses=(filed[0].address,))), filed))
    for (address, name, folders), items in zip(filed, fetched, strict=True):
        if isinstance(items, RouterError):
            say(f"cannot read {shown(address)}: {items}")
            dataset.passed_over["feeds that cannot be read"] += 1
            continue
        read = [each for each in reader.read_many(items) if isinstance(each, Message)]
        names = [name, *(it.feed_title for it in map(display_of, items[:1]) if it)]
        with_text = [it for it in without_feed_name(read, names, address) if it.title or it.body]
        dataset.passed_over["items with no text"] += len(items) - len(with_text)
        for message in with_text:
            dataset.add(message, folders, shown(address))
    if not dataset.examples:
        raise dataset.refusal(f"{path}: its feeds gave no items")
    learned = {topic for example in dataset.examples for topic in example.topics}
    empty = sorted({folder for each in filed for folder in each.folders} - learned)
    if labelled and empty:
        say(f"no items, and so no topic, for: {', '.join(empty)}")
    return dataset.dated()


async def _fetch_all(web: Web, feeds: Sequence[Subscription]) -> list[list[bytes] | RouterError]:
    async def fetch(address: str) -> list[bytes] | RouterError:
        try:
            page = await web.get(address, Guard(Network()), {})
            assert page is not None  # the request had no conditions
            return await asyncio.to_thread(split_feed, page.content, shown(address), page.charset)
        except RouterError as error:
            return error

    return await asyncio.gather(*(fetch(feed.address) for feed in feeds))
