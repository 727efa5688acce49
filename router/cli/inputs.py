"""The messages that an INPUT argument stands for: a file, a mailbox's address, or an id."""

import os
import re
from collections.abc import Iterable, Iterator

from router.config.settings import Settings
from router.errors import RouterError
from router.message import Message
from router.pipeline.read.reader import Reader
from router.schemas.decoders import messages_at
from router.training.datasets.remote import is_mailbox

_FILE_SUFFIX = re.compile(r"(?i)\.(?:eml|mbox|msg|jsonl?|txt|xml|csv|tsv|gz|zip)$")


def input_messages(
    names: Iterable[str], settings: Settings, *, by_id: bool = False
) -> Iterator[bytes | str]:
    """With `by_id`, a name that is no file is looked for in the configuration's output."""
    for name in names:
        is_file = name in ("", "-") or os.path.lexists(name) or _FILE_SUFFIX.search(name)
        if is_mailbox(name):
            from router.connectors.imap.filed_mail import mail_at

            yield from (mail for _, mail in mail_at(name, settings))
        elif by_id and not is_file:
            yield _with_id(name, settings)
        else:
            yield from messages_at([name], settings)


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
