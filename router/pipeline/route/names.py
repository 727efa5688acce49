"""How a label is spelled as a Kafka topic or a folder. Users depend on every spelling here."""

import hashlib
import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from anyascii import anyascii

DECISIONS_FILE = "decisions.jsonl"
_TOPIC_BYTES, _FOLDER_BYTES = 249, 255
_TOPIC = re.compile(r"[A-Za-z0-9._-]+")
_NOT_IN_FOLDER = re.compile(
    r'[/\\:*?"<>|\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+'
)


class Naming(NamedTuple):
    """What one kind of sink allows."""

    max_bytes: int
    spell: Callable[[str, int], str]  # a label, in at most so many bytes
    is_legal: Callable[[str], bool]
    identity: Callable[[str], str]  # names that share it cannot exist side by side
    rules: str


def is_topic_name(name: str) -> bool:
    return bool(_TOPIC.fullmatch(name)) and name not in (".", "..") and len(name) <= _TOPIC_BYTES


def topic_name(label: str, room: int = _TOPIC_BYTES) -> str:
    plain = label.replace(" ", "-").replace("/", ".")
    if is_topic_name(plain) and len(plain) <= room:
        return plain
    return _marked("-".join(re.findall("[A-Za-z0-9]+", anyascii(label))), label, room)


def is_folder_name(name: str) -> bool:
    return (
        not _NOT_IN_FOLDER.search(name)
        and name == name.strip(" .")
        and 0 < len(name.encode()) <= _FOLDER_BYTES
        and name.casefold() != DECISIONS_FILE
    )


def folder_name(label: str, room: int = _FOLDER_BYTES) -> str:
    plain = label.replace("/", ".")
    if is_folder_name(plain) and len(plain.encode()) <= room:
        return plain
    return _marked(_NOT_IN_FOLDER.sub("-", label).strip(" .-"), label, room)


def _marked(readable: str, label: str, room: int) -> str:
    """A spelling that lost something ends in a hash, which keeps C++ apart from C#."""
    mark = hashlib.sha256(label.encode(errors="surrogatepass")).hexdigest()[:8]
    kept = readable.encode()[: max(0, room - len(mark) - 1)].decode(errors="ignore").rstrip("-")
    return f"{kept}-{mark}" if kept else mark


TOPICS = Naming(
    _TOPIC_BYTES,
    topic_name,
    is_topic_name,
    identity=lambda name: name.replace("_", "."),
    rules="a Kafka topic's name has at most 249 ASCII letters, digits, dots, dashes or underscores",
)
FOLDERS = Naming(
    _FOLDER_BYTES,
    folder_name,
    is_legal=lambda name: all(map(is_folder_name, name.split("/"))),
    identity=lambda name: unicodedata.normalize("NFD", name).casefold(),
    rules='a folder is inside the output, has none of \\:*?"<>| and no dot or space at either end',
)
MAILBOXES = Naming(
    _FOLDER_BYTES,
    spell=lambda label, _: label,
    is_legal=lambda name: not re.search("[\0\r\n]", name),
    identity=lambda name: name,
    rules="a mailbox's name is one line",
)
