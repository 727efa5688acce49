"""Finds a record's fields, by their usual names or by paths, and reads what they hold."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from router.message import Message
from router.pipeline.read import field_names as names
from router.pipeline.read.field_names import may_hold_text, plain_name
from router.pipeline.read.html import readable
from router.pipeline.read.limits import MAX_DEPTH, Answer, Memo, too_deep
from router.pipeline.read.mail.headers import addresses, bracketed, header_text, name_and_address
from router.pipeline.read.passages import joined
from router.storage.text import without_surrogates

Names = tuple[str, ...]  # as `plain_name` spells them
Keys = tuple[Any, ...]  # of one object, as they are written
Path = tuple[str, ...]
Paths = Mapping[str, tuple[Path, ...]]  # the configured ones, by field

_ENVELOPES = ((), ("payload",), ("payload", "after"), ("after",))  # Kafka Connect's and Debezium's
_NOT_SUBJECT = tuple(name for name in names.TITLE if name != "subject")


def per_shape(compute: Callable[[Keys], Answer]) -> Memo[Keys, Answer]:
    """What follows from a record's keys is worked out once, for all records that have them."""
    return Memo(compute, most=2048)


plain_names = per_shape(lambda keys: {key: plain_name(key) for key in keys})
text_keys = per_shape(lambda keys: [key for key in keys if may_hold_text(plain_name(key))])


@per_shape
def _shapes(keys: Keys) -> tuple[dict[Any, str], Memo[Names, list[str]]]:
    """The keys' plain names, and for any names that are wanted, those that are among them."""
    own = plain_names[keys]
    return own, per_shape(lambda wanted: [name for name in wanted if name in own.values()])


class Record(dict[str, Any]):
    """A JSON object's values, by the plain names of their keys. An empty one counts as missing."""

    __slots__ = "_among", "members", "names"

    def __init__(self, members: dict[Any, Any]) -> None:
        self.members, (self.names, self._among) = members, _shapes[tuple(members)]
        for key, name in self.names.items():
            if ((value := members[key]) or value == 0) and name not in self:
                self[name] = value

    def has(self, wanted: Names) -> list[str]:
        return list(filter(self.__contains__, self._among[wanted]))

    def each(self, wanted: Names) -> list[Any]:
        possible = self._among[wanted]
        return [self[name] for name in possible if name in self] if possible else []

    def first(self, wanted: Names) -> Any:
        for name in self._among[wanted]:
            if name in self:
                return self[name]
        return None


def _routes(keys: Keys, paths: tuple[Path, ...]) -> Iterator[list[Path]]:
    """The paths as they start at the record or in each envelope, where they could lead on."""
    for envelope in _ENVELOPES:
        whole = [envelope + path for path in paths]
        # A flattened record has the dots in its keys.
        whole = [(key,) if (key := ".".join(it)) in keys else it for it in whole]
        known = plain_names[keys].values()
        if not keys or any(it[0] == "*" or plain_name(it[0]) in known for it in whole):
            yield whole


_known_routes = per_shape(lambda keys_and_paths: list(_routes(*keys_and_paths)))


def at_paths(value: Any, paths: tuple[Path, ...]) -> Any:
    """What the paths lead to, from the record or else in its envelope: a member, a list or None."""
    for own in _known_routes[tuple(value) if isinstance(value, dict) else (), paths]:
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
    if isinstance(headers := record.get("headers"), dict):
        # The space keeps a header from overwriting the record's own key, and is no part of a name.
        record = Record(record.members | {f" {name}": value for name, value in headers.items()})
    own_id, title = scalar(record.first(names.ID)), record.first(names.TITLE)
    if type(title) is list:  # a list under `subject` names categories, if there is a headline
        title = record.first(_NOT_SUBJECT) or title
    title = text_of(title)
    name, sender = mailbox(record.first(names.SENDER))
    return Message(
        own_id if "id" in record else bracketed(own_id),  # any other name may hold a Message-ID
        header_text(title.encode()) if "=?" in title else title,
        sender_name=name or scalar(record.first(names.SENDER_NAME)),
        sender=sender,
        list_id=bracketed(scalar(record["listid"])).lower() if "listid" in record else "",
        recipients=_addresses[_recipients(to)] if (to := record.each(names.RECIPIENTS)) else "",
        date=scalar(record.first(names.DATE)),
        link=scalar(record.first(names.LINK)),
    )


def named_body(record: Record, depth: int) -> str:
    texts = [text_of(record[it], depth, it in names.HTML) for it in record.has(names.ANY_BODY)]
    body = texts[0] if len(texts) == 1 else joined(texts)
    return body or text_of(record.first(names.PREVIEW), depth)


def text_of(value: Any, depth: int = 0, is_html: bool = False) -> str:
    """What a person would see of a value."""
    if isinstance(value, str):
        return readable(without_surrogates(value), is_html=is_html)
    if not isinstance(value, (list, tuple, dict)):
        return scalar(value)
    check_depth(depth)
    if not isinstance(value, dict):
        return "\n".join(filter(None, [text_of(member, depth + 1, is_html) for member in value]))
    record = Record(value)
    texts = [text_of(inner, depth + 1) for inner in record.each(names.INNER_TEXT)]
    return joined(texts) if texts else other_text(record, depth + 1)


def other_text(record: Record, depth: int, least_words: int = 2) -> str:
    """For a record with no text under a known name: what reads like prose, and is no label."""
    keys = [key for key in text_keys[tuple(record.members)] if record.names[key] not in names.TITLE]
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
            yield from _strings(map(value.get, text_keys[tuple(value)]), depth + 1)


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise too_deep("the JSON")


def scalar(value: Any) -> str:
    """Also from a list's first member, or from a wrapper such as MongoDB's {"$oid": ...}."""
    if value is None or type(value) is bool:
        return ""
    if isinstance(value, str):
        return (value if value.isascii() else without_surrogates(value)).strip()
    if isinstance(value, dict):
        return scalar(*value.values()) if len(value) == 1 else ""
    if isinstance(value, list):
        return scalar(value[0]) if value else ""
    return str(value)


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
