"""Takes a feed's own name out of its items, or a model would learn the feeds and not the topics."""

import json
import re
from collections.abc import Iterable, Sequence
from urllib.parse import urlsplit

from msgspec.structs import replace

from router.message import Message
from router.pipeline.read.feed.items import feed_children
from router.pipeline.read.feed.namespaces import local_name
from router.pipeline.read.feed.xml import parse_feed

_NAME_PARTS = re.compile(r"\s+[-–—|:»>·]\s+|:\s+")  # "Courier - Sport" signs itself "Courier"
# Scripts that have no spaces have no word boundaries either.
_NO_LETTER_BEFORE, _NO_LETTER_AFTER = r"(?<![a-zß-ӿ0-9])", r"(?![a-zß-ӿ0-9])"


def feed_title(item: bytes) -> str:
    """`item` is one that `split_feed` gave."""
    if item.startswith(b"{"):
        return str(json.loads(item).get("title", ""))
    feed = parse_feed(item.decode())
    titles = (it.text for it in feed_children(feed) if local_name(it) == "title") if feed else ()
    return next(filter(None, titles), "")


def without_feed_name(
    messages: Sequence[Message], names: Iterable[str], address: str
) -> list[Message]:
    """A name goes where most items have it: one item of the feed Rain may well be about rain.

    Authors go too, since each stands for a feed as surely as its name does.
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
    return [
        replace(
            message,
            title=masthead.sub(" ", message.title).strip(),
            body=masthead.sub(" ", message.body).strip(),
            sender="",
            sender_name="",
        )
        for message in messages
    ]
