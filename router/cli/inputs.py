"""The messages that an INPUT argument stands for: a file, a mailbox's address, or an id."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Literal

from router.config.settings import Settings
from router.errors import RouterError
from router.message import Message
from router.pipeline.read.reader import Reader
from router.schemas.decoders import messages_at

_FILE_SUFFIX = re.compile(r"(?i)\.(?:eml|mbox|msg|jsonl?|txt|xml|csv|tsv|gz|zip)$")


def is_mailbox(name: str) -> bool:
    return name.lower().startswith(("imap://", "imaps://"))


def input_messages(
    names: Iterable[str], settings: Settings, *, by_id: bool = False
) -> Iterator[bytes | str]:
    """With `by_id`, a name that is no file is looked for in the configuration's output."""
    for kind, run in groupby(names, lambda name: _kind(name, by_id)):
        if kind == "file":
            yield from messages_at(run, settings)
        elif kind == "id":
            yield from (_with_id(name, settings) for name in run)
        else:
            from router.connectors.imap.filed_mail import mail_at

            yield from (mail for name in run for _, mail in mail_at(name, settings))


def _kind(name: str, by_id: bool) -> Literal["file", "id", "mailbox"]:
    if is_mailbox(name):
        return "mailbox"
    is_file = name in ("", "-") or os.path.lexists(name) or _FILE_SUFFIX.search(name)
    return "id" if by_id and not is_file else "file"


def _with_id(name: str, settings: Settings) -> bytes:
    from router.training.learn import by_id

    missing, message_id = f"{name}: no such file or folder", by_id.bare(name)
    if not {"input", "output"} & settings.model_fields_set:
        raise RouterError(missing + "; to look up a Message-ID, give --config" * ("@" in name))
    try:
        raws = by_id.originals([message_id], settings).get(message_id)
    except RouterError as error:
        raise RouterError(f"{missing}, and it cannot be looked up as an id: {error}") from None
    if not raws:
        raise RouterError(f"{missing}, and no message with that id was found")
    if readable := [it for it in map(Reader(settings.read).read, raws) if isinstance(it, Message)]:
        by_id.the_one(message_id, readable)
    return raws[0]
