"""Follows the daemon's output into the kept messages. The daemon knows nothing of it."""

import asyncio
import time
from base64 import b64decode
from collections.abc import Callable
from contextlib import aclosing

import msgspec
import structlog

from router.config.settings import Settings
from router.connectors.base import Entry, Follower, Wanted
from router.connectors.registry import Connectors
from router.decision import Decision
from router.errors import RouterError, TransientError
from router.message import Message, Refusal
from router.pipeline.envelope import Envelope
from router.pipeline.read.mail.message import attachment_names
from router.pipeline.read.reader import Reader
from router.review_store.schema import Arrival, Original, Routing
from router.review_store.store import KeptMessages
from router.schemas.decoders import RecordDecoder

log = structlog.get_logger()

_WRAPPER = frozenset("id title from from_name to list_id date link body".split())
_BATCH = 100
_PAUSE_SECONDS = 1.0
_RETRY_SECONDS = 5.0
_MOST_ROUTERS = 10  # in a chain, each enriching the output of the one before


def plain(value: bytes) -> bytes:
    """What a router was given, from the enriched value that it wrote. Any other value stays."""
    try:
        members, key = msgspec.json.decode(value, type=dict[str, msgspec.Raw]), "router"
        msgspec.json.decode(members[key], type=Decision)
        while f"{key}_original" in members:
            members[key], key = members[f"{key}_original"], f"{key}_original"
        del members[key]
        others = set(members) - _WRAPPER
        if "body" in members and others == {"original"}:
            return msgspec.json.decode(members["original"], type=str).encode()
        if "body" in members and others == {"original_base64"}:
            return b64decode(msgspec.json.decode(members["original_base64"], type=str))
        return msgspec.json.encode(members)
    except (KeyError, ValueError, RecursionError, msgspec.DecodeError):
        return value


class Intake:
    """It blocks its event loop, so give it a thread of its own."""

    def __init__(
        self, settings: Settings, kept: KeptMessages, conceal: Callable[[str], str]
    ) -> None:
        self._settings, self._kept, self._conceal = settings, kept, conceal
        self._reader, self._records = Reader(settings.read), RecordDecoder(settings)
        self.wanted = Wanted(captions=False, backlog=kept.retention.messages)
        self.trouble = ""  # why the output cannot be read
        self._kept_before = kept.last_number()  # the output is read from its start each time

    async def follow(self) -> None:
        """After a failure it starts afresh, and passes over what it has already."""
        connectors = Connectors(self._settings)
        if not (connectors.source_keys or connectors.sink_keys):
            self.trouble = "the configuration has no input or output"
            return
        while True:
            try:
                self._kept.prune()
                self._kept_before = self._kept.last_number()
                async with aclosing(connectors.sink.follower(self.wanted)) as follower:
                    while True:
                        count = await self.take_in(follower)
                        await asyncio.sleep(_PAUSE_SECONDS if count < _BATCH else 0)
            except Exception as error:  # no record, however odd, may stop the page
                is_explained = isinstance(error, RouterError | TransientError | OSError)
                cause = self._conceal(str(error)) if is_explained else type(error).__name__
                if cause != self.trouble:
                    log.warning("cannot follow the output; trying again", cause=cause)
                self.trouble = cause
                await asyncio.sleep(_RETRY_SECONDS)

    async def take_in(self, follower: Follower) -> int:
        """Returns how many records it read. It works half the time, so that pages stay quick."""
        began = time.thread_time()
        read = await follower.read(None)
        entries = list(filter(self._is_new, read))
        for first in range(0, len(entries), _BATCH):
            await asyncio.sleep(min(time.thread_time() - began, _PAUSE_SECONDS))
            began = time.thread_time()
            batch = entries[first : first + _BATCH]
            pairs = zip(batch, await follower.originals(batch), strict=True)
            self._kept.add([await self._arrival(*pair) for pair in pairs])
            self._kept.prune()
        self._kept.prune()
        self.trouble = ""
        return len(read)

    def _is_new(self, entry: Entry) -> bool:
        """Only messages kept before this reading count: new ones may share an id and a time."""
        return self._kept.lacks(entry.id, entry.topic, entry.time, self._kept_before)

    async def _arrival(self, entry: Entry, envelope: Envelope | None) -> Arrival:
        form = self._settings.output.value
        if envelope is None or entry.is_dead_letter or (entry.topic and form == "decision"):
            return Arrival(Message(entry.id), _routing(entry))
        value = envelope.value
        if entry.topic and form == "enriched":
            content = value = plain(value)
            for _ in range(_MOST_ROUTERS):  # a model must not learn to read their decisions
                content = plain(content)
        else:
            content = await self._records.content(value, envelope.headers)
            value = value if form == "original" else bytes(content)
        read = self._reader.read(content)
        if isinstance(read, Refusal) and read.code == "schema_registry":
            raise TransientError(read.detail)
        message = read if isinstance(read, Message) else Message(entry.id)
        message.id = entry.id
        original = Original(
            value, envelope.source, envelope.timestamp_ms, envelope.key, tuple(envelope.headers)
        )
        attachments = attachment_names(content) if message is read else ()
        return Arrival(message, _routing(entry), original, attachments)


def _routing(entry: Entry) -> Routing:
    return Routing(
        entry.time,
        (entry.topic,) if entry.topic else (),
        1.0 if entry.urgent else entry.priority,
        entry.band,
        entry.urgent,
        decided_by="" if entry.is_dead_letter else entry.decided_by,
        rule=entry.rule,
        error=entry.decided_by if entry.is_dead_letter else "",
        model=entry.model,
    )
