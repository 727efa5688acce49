"""`output.value: enriched`: a JSON record with its decision under the key "router"."""

from base64 import b64encode
from codecs import BOM_UTF8

import msgspec

from router.decision import Decision
from router.message import Message, Refusal

_KEY, _DISPLACED_KEY = "router", "router_original"
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_encode = msgspec.json.Encoder().encode


def enriched(item: bytes, decision: Decision, message: Message | Refusal | None) -> bytes:
    """A JSON object keeps every value as it was written. Any other message is put into one."""
    members = _members(item)
    if members is None:
        return _encode({**text_fields(message), **original(item), _KEY: decision})
    if _KEY in members and "decided_by" not in (_members(bytes(members[_KEY])) or ()):
        members[_DISPLACED_KEY] = members[_KEY]  # the record's own, and no earlier decision
    return _encode({**members, _KEY: decision})


def text_fields(message: Message | Refusal | None) -> dict[str, str]:
    """A message as it was read, under names that the router reads back."""
    if not isinstance(message, Message):
        return {}
    fields = {
        "id": message.id,
        "title": message.title,
        "from": message.sender,
        "from_name": message.sender_name,
        "to": message.recipients,
        "list_id": message.list_id,
        "date": message.date,
        "link": message.link,
    }
    return {name: text for name, text in fields.items() if text} | {"body": message.body}


def original(item: bytes) -> dict[str, str | msgspec.Raw]:
    """A message's own bytes, as a member of a JSON object."""
    if _members(item) is not None:
        return {"original": msgspec.Raw(item.removeprefix(BOM_UTF8))}
    try:
        return {"original": item.decode()}
    except UnicodeDecodeError:
        return {"original_base64": b64encode(item).decode()}


def _members(item: bytes) -> dict[str, msgspec.Raw] | None:
    """None unless it is a sound JSON object."""
    try:
        if not item.isascii():
            item.decode()  # the decoder does not check the text of values that it passes over
        return _decode_members(item.removeprefix(BOM_UTF8))
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None
