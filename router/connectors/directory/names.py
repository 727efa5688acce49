"""How a label is spelled as a folder. Users depend on every spelling here."""

import re
import unicodedata

from router.pipeline.route.names import Naming, with_hash

DECISIONS_FILE = "decisions.jsonl"
_FOLDER_BYTES = 255
_NOT_IN_FOLDER = re.compile(
    r'[/\\:*?"<>|\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+'
)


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
    return with_hash(_NOT_IN_FOLDER.sub("-", label).strip(" .-"), label, room)


FOLDERS = Naming(
    _FOLDER_BYTES,
    folder_name,
    is_legal=lambda name: all(map(is_folder_name, name.split("/"))),
    identity=lambda name: unicodedata.normalize("NFD", name).casefold(),
    judge="some file systems",
    rules='a folder is inside the output, has none of \\:*?"<>| and no dot or space at either end',
)
