"""A message that the router has handled, found again by its id."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from router.config.settings import Settings
from router.connectors.registry import Connectors
from router.corrections.correction import BadCorrection, is_alike
from router.errors import RouterError, TransientError
from router.message import Message
from router.pipeline.read.reader import Reader


def bare(message_id: str) -> str:
    """Mail programs show a Message-ID in angle brackets, and a decision has it without."""
    return message_id.strip().removeprefix("<").removesuffix(">")


def originals(message_ids: Collection[str], settings: Settings) -> dict[str, list[bytes]]:
    """From the output, or else the input. Newest first; an id that is not found is left out."""
    connectors = Connectors(settings)
    found: dict[str, list[bytes]] = {}
    try:
        for connector in sorted(connectors.chosen, key=lambda it: not it.is_sink):
            if wanted := set(message_ids) - found.keys():
                for message_id, raw in connector.find(wanted):
                    found.setdefault(message_id, []).append(raw)
    except TransientError as error:
        raise RouterError(str(error)) from None
    return found


def messages(
    message_ids: Collection[str], settings: Settings, reader: Reader
) -> dict[str, list[Message]]:
    """Newest first. What the web page keeps is asked first, since it has an index."""
    from router.review_store.store import messages_with_id

    found = {it: messages_with_id(settings.kept_file, it) for it in message_ids}
    wanted = [message_id for message_id, kept in found.items() if not kept]
    for message_id, raws in originals(wanted, settings).items():
        readable = (it for it in map(reader.read, raws) if isinstance(it, Message))
        found[message_id] = [replace(it, id=message_id) for it in readable]
    return found


def the_one(message_id: str, found: Sequence[Message]) -> Message:
    """The latest version. Two tenants' ticket 1042 cannot be told apart by the id."""
    if not found:
        raise BadCorrection(f"no recent message has the id {message_id}; send the message itself")
    if not all(is_alike(found[0], other) for other in found[1:]):
        raise BadCorrection(f"different messages have the id {message_id}; send the message itself")
    return found[0]
