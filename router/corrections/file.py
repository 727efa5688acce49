"""The corrections file: JSON Lines, only ever added to, by the router's processes or a person."""

import fcntl
import json
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, BinaryIO
from zlib import crc32

import msgspec

from router.config.reading import Reading
from router.corrections.correction import BadCorrection, Correction, Entry, Withdrawal, checked
from router.corrections.standing import Standing
from router.corrections.topic_changes import TopicChange
from router.errors import RouterError
from router.message import Message
from router.model.history import Action
from router.pipeline.read import labels
from router.pipeline.read.field_names import TOPIC
from router.pipeline.read.json.parsing import Value, values
from router.pipeline.read.reader import Reader
from router.storage.atomic import FileVersion, append_lines, file_version, make_folder, private_mode
from router.storage.text import decode_text, needs_recoding, recoded, text_of
from router.unicode import clean

# A line is marked with the oldest format that can express it. Older routers refuse newer lines.
FORMAT_VERSION = 4  # an answer for some topics only, or a language model's
_SET_ASIDE_VERSION, _CHANGE_VERSION, _CORRECTION_VERSION = 3, 2, 1
VERSION_KEY = "router_correction"
_WITH_VALUE = "rename", "merge", "describe"
_AUTHOR_KEY, _JUDGED_KEY = "corrected_by", "judged"
OPENING = f'{{"{VERSION_KEY}":'.encode()


class NewerFormat(RouterError):
    """Passing over such a line could undo what it says, so nothing is learned from its file."""


class _Change(msgspec.Struct, omit_defaults=True):
    action: Action
    name: str
    value: str = ""


class _Line(
    msgspec.Struct,
    kw_only=True,
    omit_defaults=True,
    rename={"version": VERSION_KEY, "sender": "from", "by": _AUTHOR_KEY},
):
    """The line that the router writes. It is also a line of training data."""

    version: int
    id: str
    withdraw: bool = False
    topic_change: _Change | None = None
    topics: tuple[str, ...]
    judged: tuple[str, ...] | None = None
    model_labelled: bool = False
    question: tuple[str, ...] = ()
    origin: str = ""
    by: str = ""
    corrected_at: str = ""
    date: str = ""
    sender: str = ""
    from_name: str = ""
    list_id: str = ""
    to: str = ""
    title: str
    body: str  # written even when empty, or training would look for the text in other keys


def encode(entry: Entry) -> bytes:
    said, change, version = Correction(Message(""), ()), None, _CORRECTION_VERSION
    if isinstance(entry, Withdrawal):
        said = Correction(Message(entry.id), ())
    elif isinstance(entry, TopicChange):
        change = _Change(entry.action, entry.topic, entry.value)
        version = _SET_ASIDE_VERSION if entry.action == "set_aside" else _CHANGE_VERSION
    else:
        said = entry
    is_of_llm = entry.of_llm if isinstance(entry, Withdrawal) else bool(said.question)
    message = said.message
    line = _Line(
        version=FORMAT_VERSION if is_of_llm or said.judged is not None else version,
        id=message.id,
        withdraw=isinstance(entry, Withdrawal),
        topic_change=change,
        topics=said.topics,
        judged=said.judged,
        model_labelled=is_of_llm,
        question=said.question,
        origin=entry.origin,
        by=entry.by,
        corrected_at=entry.at,
        date=message.date,
        sender=message.sender,
        from_name=message.sender_name,
        list_id=message.list_id,
        to=message.recipients,
        title=message.title,
        body=message.body,
    )
    return msgspec.json.encode(line) + b"\n"


def _own_entry(fields: dict[str, Any]) -> Entry:
    """The text was read once already. Reading it again would strip what looks like markup."""
    version = fields[VERSION_KEY]
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise NewerFormat(f"is from a newer skim-router (format {version}); upgrade to use it")
    try:
        # Encoding refuses a lone surrogate, which no message may hold.
        it = msgspec.json.decode(msgspec.json.encode(fields), type=_Line)
    except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
        cause = error if isinstance(error, msgspec.ValidationError) else "it is not valid text"
        raise BadCorrection(f"is not as the router wrote it: {cause}") from None
    if change := it.topic_change:
        if not change.name or bool(change.value) != (change.action in _WITH_VALUE):
            raise BadCorrection("is not as the router wrote it: a topic needs a name")
        signature = it.by, it.origin, it.corrected_at
        return TopicChange(change.action, change.name, change.value, *signature)
    if it.withdraw:
        return Withdrawal(it.id, it.origin, it.corrected_at, it.by, it.model_labelled)
    message = Message(it.id, it.title, it.body, it.from_name, it.sender, it.list_id, it.to, it.date)
    return Correction(message, it.topics, it.origin, it.corrected_at, it.by, it.judged, it.question)


def is_torn(tail: bytes) -> bool:
    """Whether what follows the last line end is a killed writer's, rather than a person's."""
    tail = tail.rstrip(b"\0")  # a power cut can leave zeros where the data was to go
    if not OPENING.startswith(tail[: len(OPENING)]):
        return False
    try:
        msgspec.json.decode(tail)
    except ValueError:
        return True
    return False


def parse(data: bytes, name: str, reader: Reader) -> tuple[list[Entry], list[str]]:
    """Every sound line in order, and a fault for each of the others."""
    found, faults = _values(_text(data, name))
    entries: list[Entry] = []
    for value, topics in zip(found, topics_in([it.parsed for it in found]), strict=True):
        try:
            entries.append(entry_from(value.parsed, reader, topics))
        except BadCorrection as error:
            faults[value.line] = str(error)
        except NewerFormat as error:
            raise RouterError(f"{name}, line {value.line}: {error}") from None
    return entries, [f"{name}, line {line}: {fault}" for line, fault in sorted(faults.items())]


def _text(data: bytes, name: str) -> str:
    """The router's lines are UTF-8, whatever a person's editor made of those between them."""
    if needs_recoding(data):  # the router adds to no such file
        return text_of(data, name)
    *whole, tail = recoded(data).split(b"\n")
    kept = whole if is_torn(tail) else [*whole, tail]
    own = [line if line.startswith(OPENING) else b"" for line in kept]
    typed = b"\n".join(b"" if ours else line for ours, line in zip(own, kept, strict=True))
    pairs = zip_longest(own, decode_text(typed, name).text.split("\n"))
    return "\n".join(ours.decode(errors="replace") if ours else it or "" for ours, it in pairs)


def _values(text: str) -> tuple[list[Value], dict[int, str]]:
    """An object may take several lines, as long as the whole file is sound."""
    try:
        return list(values(text)), {}
    except json.JSONDecodeError:
        found, faults = [], {}
    for number, line in enumerate(text.split("\n"), 1):
        try:
            found += [value._replace(line=number) for value in values(line)]
        except json.JSONDecodeError:
            faults[number] = "is not one whole JSON object"
    return found, faults


def entry_from(value: Any, reader: Reader, topics: Sequence[str] | None = None) -> Entry:
    """`topics`, if given, are the object's own, as `topics_in` read them among the other lines."""
    if not isinstance(value, dict):
        raise BadCorrection('is not an object, like {"body": ..., "topics": [...]}')
    if VERSION_KEY in value:
        return _own_entry(value)
    by = author_of(value)
    if value.get("withdraw") is True:
        if not isinstance(value.get("id"), str | int):
            raise BadCorrection('needs the "id" of the message whose correction it withdraws')
        return Withdrawal(clean(str(value["id"])), by=by)
    if (key := _topic_key(value)) is None:
        raise BadCorrection('needs one key "topics", with [] for a message that has none')
    message = reader.read(json.dumps(_message_fields(value, key)))
    topics = topics_in([value])[0] if topics is None else topics
    return checked(message, topics, by=by, judged=judged_in(value))


def judged_in(value: dict[str, Any]) -> list[str] | None:
    names = [it] if isinstance(it := value.get(_JUDGED_KEY), str) else it
    return [*map(str, names)] if isinstance(names, list) else None


def author_of(value: dict[str, Any]) -> str:
    by = value.get(_AUTHOR_KEY)
    return clean(by) if isinstance(by, str) else ""


def bare_id(value: Any) -> str | None:
    """The id in an object that gives topics and no message, such as {"id": 7, "topics": []}."""
    if not isinstance(value, dict) or (key := _topic_key(value)) is None:
        return None
    is_bare = _message_fields(value, key).keys() == {"id"} and type(value["id"]) in (str, int)
    return clean(str(value["id"])) if is_bare else None


def _message_fields(value: dict[str, Any], topic_key: str) -> dict[str, Any]:
    return {
        name: it
        for name, it in value.items()
        if name not in (topic_key, _AUTHOR_KEY, _JUDGED_KEY) and name.lower() not in TOPIC
    }


def topics_in(values: Sequence[Any]) -> list[labels.Topics]:
    """Each line's topics. Only the other lines show whether `"arts, culture"` is one or two."""
    keys = [_topic_key(value) if isinstance(value, dict) else None for value in values]
    cells = [key and value[key] for key, value in zip(keys, values, strict=True)]
    return labels.named_in(cells, plural=any(map(labels.is_plural, filter(None, set(keys)))))


def _topic_key(fields: dict[str, Any]) -> str | None:
    keys = labels.likeliest_columns(list(fields))
    return keys[0] if len(keys) == 1 else None


_START_BYTES = 1 << 16


class CorrectionsFile:
    """Keep one to follow the file: it parses only what the router has added since the last read."""

    def __init__(self, path: str | Path, reading: Reading | None = None) -> None:
        self.path, self.reader = Path(path), Reader(reading)
        self._lock = threading.Lock()
        self._standing, self._fault = Standing(), ""
        self._version: FileVersion = None
        self._parsed = 0, 0  # the size and checksum of the bytes behind `_standing`

    def read(self) -> Standing:
        """The same object until the file changes. A file that does not exist holds nothing yet."""
        with self._lock, self._naming_faults("read"):
            version = file_version(self.path)
            if version is None or version != self._version:  # it may be there, but out of reach
                data = self._bytes()
                try:
                    self._standing, self._fault = self._standing_in(data), ""
                    self._parsed = len(data), crc32(data)
                except RouterError as error:
                    self._fault = str(error)
                self._version = version
            if self._fault:
                raise RouterError(self._fault)
            return self._standing

    def last_good(self) -> Standing:
        """As `read`, but a bad file gives the last good result. The learner reports the fault."""
        with suppress(RouterError):
            return self.read()
        return self._standing

    def add(self, raw: bytes, topics: Sequence[str], origin: str, by: str = "") -> None:
        """Raises `BadCorrection` for a message that can never be stored."""
        self.append([checked(self.reader.read(raw), topics, origin, by)])

    def append(self, entries: Sequence[Entry]) -> None:
        """On disk when this returns. A `RouterError` means that the file is at fault."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        written = b"".join(encode(replace(entry, at=now)) for entry in entries)
        with self._naming_faults("write"):
            make_folder(self.path.parent)
            private = partial(os.open, mode=private_mode(self.path.parent))
            with open(self.path, "a+b", buffering=0, opener=private) as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                self._refuse_other_encodings(file)
                _end_last_line(file)
                append_lines(self.path, written)

    def _bytes(self) -> bytes:
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            return file.read()
        return b""

    def _standing_in(self, data: bytes) -> Standing:
        """If only the router has added lines, just those are parsed. Otherwise all of them are."""
        size, checksum = self._parsed
        if not (size or data):
            return self._standing
        has_grown = data[size - 1 : size] == b"\n" and crc32(memoryview(data)[:size]) == checksum
        if has_grown and all(line.startswith(OPENING) for line in data[size:].splitlines()):
            with suppress(RouterError):  # the whole file gives a fault its right line
                added, faults = parse(data[size:], str(self.path), self.reader)
                if not faults:
                    return self._standing.plus(added)
        entries, faults = parse(data, str(self.path), self.reader)
        if faults and not entries:
            raise RouterError(f"{faults[0]}; no line of the file is a correction")
        return Standing(entries, faults)

    def _refuse_other_encodings(self, file: BinaryIO) -> None:
        """Our lines would be unreadable among UTF-16, or after lines that end in a bare CR."""
        first_line = os.pread(file.fileno(), _START_BYTES, 0).partition(b"\n")[0]
        if b"\0" in first_line.rstrip(b"\0") or b"\r" in first_line.rstrip(b"\r"):
            raise RouterError(
                f"cannot add to the corrections {self.path}: save it as UTF-8, with line feeds"
            )

    @contextmanager
    def _naming_faults(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = error.strerror
            raise RouterError(f"cannot {action} the corrections {self.path}: {cause}") from error


def _end_last_line(file: BinaryIO) -> None:
    """An editor may leave the last line open, and `append_lines` would cut it off as torn."""
    size = file.seek(0, os.SEEK_END)
    if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
        file.seek(0)
        if not is_torn(file.read().rpartition(b"\n")[2]):
            file.write(b"\n")
