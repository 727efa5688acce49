"""Finds a record's fields, by their usual names or by paths, and reads what they hold."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from router.message import Message
from router.pipeline.read import field_names as names
from router.pipeline.read.field_names import may_hold_text, plain_name
from router.pipeline.read.html import readable
from router.pipeline.read.limits import MAX_DEPTH, Memo, too_deep
from router.pipeline.read.mail.headers import addresses, bracketed, header_text, name_and_address
from router.pipeline.read.passages import joined, joined_pair
from router.storage.text import without_surrogates

Names = tuple[str, ...]  # as `plain_name` spells them
Path = tuple[str, ...]
Paths = Mapping[str, tuple[Path, ...]]  # the configured ones, by field

_ENVELOPES = ((), ("payload",), ("payload", "after"), ("after",))  # Kafka Connect's and Debezium's
_NOT_SUBJECT = tuple(name for name in names.TITLE if name != "subject")


class Shape:
    """The keys of a record. What they mean is worked out once, for all records that have them."""

    def __init__(self, keys: tuple[Any, ...]) -> None:
        self.names = {key: plain_name(key) for key in keys}
        self.spellings: dict[str, list[Any]] = {}
        for key, name in self.names.items():
            self.spellings.setdefault(name, []).append(key)
        self.among = Memo[Names, Names](lambda wanted: tuple(filter(self.spellings.get, wanted)))
        self.routes = Memo(self._routes)
        # By function, what it makes of this shape.
        self.answers = Memo[Callable[[Shape], Any], Any](lambda ask: ask(self), size=bool)
        # A field is overwritten by each key that has a value, so the likeliest key comes last.
        self.readers = [
            (key, field, read)
            for field, wanted, read in _READERS
            for name in self.among[wanted]
            for key in self.spellings[name]
        ][::-1]
        self.senders, self.recipients = self.among[names.SENDER], self.among[names.RECIPIENTS]
        self.bodies = [(name, name in names.HTML) for name in self.among[names.ANY_BODY]]

    @cached_property
    def text_keys(self) -> dict[Any, str]:
        return {key: name for key, name in self.names.items() if may_hold_text(name)}

    def _routes(self, paths: tuple[Path, ...]) -> list[list[Path]]:
        """The paths as they start at the record or in each envelope, where they could lead on."""
        routes = []
        for envelope in _ENVELOPES:
            whole = [envelope + path for path in paths]
            # A flattened record has the dots in its keys.
            whole = [(key,) if (key := ".".join(it)) in self.names else it for it in whole]
            if any(it[0] == "*" or plain_name(it[0]) in self.spellings for it in whole):
                routes.append(whole)
        return routes


shapes = Memo[tuple[Any, ...], Shape](Shape, size=lambda keys: len(repr(keys)), most=2048)


class Record:
    """A JSON object. An empty value counts as missing, and `None` stands for either."""

    __slots__ = ("members", "shape")

    def __init__(self, members: dict[Any, Any]) -> None:
        self.members, self.shape = members, shapes[tuple(members)]

    def get(self, name: str) -> Any:
        for key in self.shape.spellings.get(name, ()):
            if (value := self.members[key]) or value == 0:
                return value
        return None

    def each(self, wanted: Names) -> list[Any]:
        present = self.shape.among[wanted]
        return [it for it in map(self.get, present) if it is not None] if present else []

    def first(self, wanted: Names) -> Any:
        for name in self.shape.among[wanted]:
            if (value := self.get(name)) is not None:
                return value
        return None

    def has(self, wanted: Names) -> bool:
        return self.first(wanted) is not None


def at_paths(value: Any, paths: tuple[Path, ...]) -> Any:
    """What the paths lead to, from the record or else in its envelope: a member, a list or None."""
    if isinstance(value, dict):
        routes = shapes[tuple(value)].routes[paths]
    else:
        routes = [[envelope + path for path in paths] for envelope in _ENVELOPES]
    for own in routes:
        found = follow(value, own[0]) if len(own) == 1 else _present(follow(value, p) for p in own)
        if found is not None:
            return found
    return None


def follow(value: Any, path: Path) -> Any:
    if not path:
        return value
    step, rest = path[0], path[1:]
    if isinstance(value, dict):
        if step == "*":
            return follow(list(value.values()), path)
        return follow(value[step] if step in value else Record(value).get(plain_name(step)), rest)
    if not isinstance(value, list):
        return None
    if step.isdecimal():
        return follow(value[int(step)], rest) if int(step) < len(value) else None
    return _present(follow(member, rest if step == "*" else path) for member in value)


def _present(members: Iterable[Any]) -> list[Any] | None:
    return [member for member in members if member is not None] or None


def without_body(record: Record) -> Message:
    if "headers" in record.shape.spellings and isinstance(headers := record.get("headers"), dict):
        # The space keeps a header from overwriting the record's own key, and is no part of a name.
        record = Record(record.members | {f" {name}": value for name, value in headers.items()})
    message, members, shape = Message(""), record.members, record.shape
    for key, field, read in shape.readers:
        if (value := members[key]) or value == 0:
            setattr(message, field, read(value))
    if "subject" in shape.spellings and type(record.first(names.TITLE)) is list:
        # A list under `subject` names categories, if there is a headline.
        message.title = _title(record.first(_NOT_SUBJECT) or record.first(names.TITLE))
    if "<" in message.id and record.get("id") is None:  # any but a plain `id` may be a Message-ID
        message.id = bracketed(message.id)
    if shape.senders:
        name, message.sender = mailbox(record.first(shape.senders))
        message.sender_name = name or message.sender_name
    if shape.recipients:
        message.recipients = _addresses[_recipients(record.each(shape.recipients))]
    return message


def _title(value: Any) -> str:
    title = text_of(value)
    return header_text(title.encode()) if "=?" in title else title


def named_body(record: Record, depth: int) -> str:
    texts = []
    for name, is_html in record.shape.bodies:
        if (value := record.get(name)) is not None:
            texts.append(text_of(value, depth, is_html))
    if len(texts) > 1:
        texts = [joined_pair(*texts) if len(texts) == 2 else joined(texts)]
    return "".join(texts) or text_of(record.first(names.PREVIEW), depth)


def text_of(value: Any, depth: int = 0, is_html: bool = False) -> str:
    """What a person would see of a value."""
    if isinstance(value, str):
        text = value if value.isascii() else without_surrogates(value)
        may_have_markup = is_html or "<" in text or "&" in text or "\x1b" in text
        return readable(text, is_html=is_html) if may_have_markup else text
    if not isinstance(value, list | tuple | dict):
        return scalar(value)
    check_depth(depth)
    if not isinstance(value, dict):
        return "\n".join(filter(None, [text_of(member, depth + 1, is_html) for member in value]))
    record = Record(value)
    texts = [text_of(inner, depth + 1) for inner in record.each(names.INNER_TEXT)]
    return joined(texts) if texts else other_text(record, depth + 1)


def other_text(record: Record, depth: int, least_words: int = 2) -> str:
    """For a record with no text under a known name: what reads like prose, and is no label."""
    keys = [key for key, name in record.shape.text_keys.items() if name not in names.TITLE]
    return "\n".join(
        text_of(text)
        for text in _strings(map(record.members.get, keys), depth + 1)
        if len(text.split(None, least_words)) >= least_words
        or (len(text) > 2 * least_words and not text.isascii())  # for scripts without spaces
    )


def _strings(values: Iterable[Any], depth: int) -> Iterator[str]:
    for value in values:
        check_depth(depth)
        if isinstance(value, str):
            yield value
        elif isinstance(value, list):
            yield from _strings(value, depth + 1)
        elif isinstance(value, dict):
            yield from _strings(map(value.get, shapes[tuple(value)].text_keys), depth + 1)


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise too_deep("the JSON")


def scalar(value: Any) -> str:
    """Also from a list's first member, or from a wrapper such as MongoDB's {"$oid": ...}."""
    if isinstance(value, str):
        return (value if value.isascii() else without_surrogates(value)).strip()
    if isinstance(value, dict):
        return scalar(*value.values()) if len(value) == 1 else ""
    if isinstance(value, list):
        return scalar(value[0]) if value else ""
    return "" if value is None or type(value) is bool else str(value)


_mailboxes = Memo[str, tuple[str, str]](lambda text: name_and_address(header_text(text.encode())))
_addresses = Memo[str, str](lambda text: addresses(text.encode()))


def mailbox(value: Any) -> tuple[str, str]:
    """A name and an address, from text as in a From header, an object, or the first in a list."""
    if not value:
        return "", ""
    if isinstance(value, list):
        return mailbox(value[0])
    if not isinstance(value, dict):
        return _mailboxes[scalar(value)]
    record = Record(value)
    name, address = mailbox(record.first(names.INNER_ADDRESS))
    return scalar(record.first(names.INNER_NAME)) or name, address


def _recipients(value: Any) -> str:
    """As a To header would have them."""
    if isinstance(value, list):
        return " ".join(map(_recipients, value))
    return mailbox(value)[1] if isinstance(value, dict) else scalar(value)


_READERS: list[tuple[str, Names, Callable[[Any], str]]] = [
    ("id", names.ID, scalar),
    ("title", names.TITLE, _title),
    ("sender_name", names.SENDER_NAME, scalar),
    ("list_id", names.LIST_ID, lambda value: bracketed(scalar(value)).lower()),
    ("date", names.DATE, scalar),
    ("link", names.LINK, scalar),
]
