"""A message reduced to the text that a person would see."""

from hashlib import sha256

import msgspec


def content_id(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]


class Message(msgspec.Struct, gc=False):
    """Every field is valid Unicode, with no lone surrogate. What is missing is empty."""

    id: str
    title: str = ""
    body: str = ""
    sender_name: str = ""
    sender: str = ""  # the bare address, lower-case
    list_id: str = ""  # the bare identifier, lower-case
    recipients: str = ""  # the bare addresses of To and Cc, lower-case, a space between them
    date: str = ""  # as written: only training needs it parsed
    link: str = ""
    feed: str = ""  # the feed's address, never a feature


class Refusal(msgspec.Struct, gc=False):
    """Why a message cannot be read."""

    id: str
    code: str  # stable, and fit for a metric label
    detail: str  # one line for a person, free of the message's text
