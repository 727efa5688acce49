"""The message inside a value that `output.value: enriched` wrote."""

from base64 import b64decode

import msgspec

_WRAPPER = frozenset("id title from from_name to list_id date link body".split())


def plain(value: bytes) -> bytes:
    """Without its decision, which a model must not learn to read."""
    try:
        members = msgspec.json.decode(value, type=dict[str, msgspec.Raw])
        members.pop("router", None)
        others = set(members) - _WRAPPER
        if "body" in members and others == {"original"}:
            return msgspec.json.decode(members["original"], type=str).encode()
        if "body" in members and others == {"original_base64"}:
            return b64decode(msgspec.json.decode(members["original_base64"], type=str))
        return msgspec.json.encode(members)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return value
