"""Makes an outline's template by asking the reader, which alone knows what names mean.

The reader is given the outline with a stand-in for each value, and each field of its message
shows where it came from. Then each value in turn is given each trait. If the reader does
anything but copy it as before, records whose value has that trait are left to the reader.
Only markup in the body is allowed for: a template takes it off as the reader does.
"""

import re
from base64 import b64encode
from collections.abc import Callable
from itertools import chain, permutations, product
from typing import Any

import msgspec
from msgspec.structs import astuple

from router.message import Message, Refusal, content_id
from router.pipeline.read import field_names as names
from router.pipeline.read.encoded import BODY, RECIPIENTS
from router.pipeline.read.feed.items import SITE
from router.pipeline.read.json.fields import plain_names
from router.pipeline.read.json.parsing import small_object
from router.pipeline.read.json.services import STOCK_TITLES, service_of
from router.pipeline.read.json.templates import filling, outlines
from router.pipeline.read.json.templates.filling import MAY_BE_BLANK, NEEDS_PYTHON, NO_TEMPLATE
from router.pipeline.read.passages import joined

_PLACE = re.compile(b"([%s])" % bytes(outlines.KINDS))
_INNER = bytes([outlines.INNER])
# No stand-in may hold another, or a 0, since the reader drops a text that is part of another.
_NUMBERS = list(map("".join, product("12345678", repeat=3)))
_ADDRESS = "a{}@example.org"
# By kind: how it is written, and the stand-ins for its values, in which {} is the value's number.
_STAND_INS = {
    outlines.TEXT: ('"%s"', "text{} of five plain words"),
    outlines.WORD: ('"%s"', "word{}"),
    outlines.ADDRESS: ('"%s"', _ADDRESS),
    outlines.BRACKETED: ('"<%s>"', _ADDRESS),
    outlines.MAILBOX: ('"%s <%s>"', "Name{} Of Five Plain Words", _ADDRESS),
    outlines.NUMBER: ("%s", "9{}"),
    outlines.ODD_NUMBER: ("%s.5", "9{}"),  # never copied, since Python would spell it otherwise
}
# Ways to give a trait to a stand-in, which is the {}.
_ANGLED = "a<b>{}"
_BLANKS = "<p></p>", "<b of five plain words>"
# `read` paths apply inside wrapped JSON too, and can hide that it was opened. Mail has no paths.
_MAIL = b64encode(b"From: c@example.org\nSubject: a\nMessage-ID: <b>\nList-Id: d\n\nText").decode()
_OF_ADDRESS = [(filling.CAPITALS, "A{}"), (filling.NAMES_FEED, SITE + "{}")]
_OF_WORD = [
    *_OF_ADDRESS,
    *((filling.MARKUP, it) for it in ("<p>{}</p>", "<p></p>", "=?utf-8?q?a?={}")),
    (filling.ANGLED, _ANGLED),
    (filling.PUNCTUATED, "a,b@c,{}"),
    *((filling.WRAPS, it) for it in ('{{"title":"a","body":"{}"}}', _MAIL)),
]
_OF_TEXT = [
    *_OF_WORD,
    *((filling.PADDED, it) for it in (" {} ", " ")),
    (filling.SPACING, "a \n\tb {}"),
    (filling.WIDE, "cafÃ© {}"),
    (filling.SHORT, "é"),
    (filling.STOCK_TITLE, STOCK_TITLES[0]),
    (filling.LONG, "{}" + " and on" * 200),
]
_VARIED = {
    outlines.TEXT: _OF_TEXT,
    outlines.WORD: _OF_WORD,
    **dict.fromkeys((outlines.ADDRESS, outlines.BRACKETED, outlines.MAILBOX), _OF_ADDRESS),
}
_SEPARATORS = {BODY: "\n", RECIPIENTS: " "}
_MOST_SOURCES = {BODY: filling.MAX_BODIES, RECIPIENTS: filling.MAX_RECIPIENTS}


def template_of(outline: bytes, read: Callable[[bytes], Message | Refusal]) -> bytes:
    form, kinds, stand_ins = _with_stand_ins(outline)
    plain = _record(form, stand_ins)
    sources = _sources(_fields(plain, read(plain)), stand_ins)
    objects = list(map(small_object, (plain, *_parts(form, stand_ins)[1::2])))
    if not sources or None in objects or _depends_on_wording(objects):
        return NO_TEMPLATE
    if not all(map(_PLACE.search, outline.split(_INNER)[1::2])):
        return NO_TEMPLATE  # with no stand-in, nothing shows whether the string is read as text
    bodies = sources[BODY]
    flags = NEEDS_PYTHON if len(bodies) > 2 else 0  # the kernel joins only a pair
    strings = [value for value, kind in enumerate(kinds) if kind in (outlines.TEXT, outlines.WORD)]

    def is_copied(changes: dict[int, str], more_flags: int = 0) -> bool:
        texts = [changes.get(value, text) for value, text in enumerate(stand_ins)]
        record, expected = _record(form, texts), _filled(sources, flags | more_flags, texts)
        return expected is None or expected == _fields(record, read(record))

    for place, value in enumerate(bodies):
        if value in strings and not is_copied({value: _ANGLED.format(stand_ins[value])}):
            flags |= NEEDS_PYTHON | 1 << place
    for value, *others in permutations(bodies) if len(bodies) > 1 else ():
        # Lists and unknown fields are joined in other ways, which keep or drop other excerpts.
        excerpts = f"{stand_ins[others[0]]}.", " ".join(stand_ins[it] for it in others)[1:-1]
        if not all(is_copied({value: text}) for text in excerpts):
            return NO_TEMPLATE
    if len(bodies) == 1:
        rests = [{}, dict.fromkeys(strings, _MAIL)]  # the reader may turn to them for a message
        blanks = (rest | {bodies[0]: blank} for rest, blank in product(rests, _BLANKS))
        flags |= MAY_BE_BLANK * all(is_copied(it, MAY_BE_BLANK) for it in blanks)
    barred = [0] * len(kinds)
    for value, kind in enumerate(kinds):
        for trait, way in _VARIED.get(kind, ()):
            is_explained = way == _MAIL and barred[value] & filling.CAPITALS  # base64 has capitals
            if not (is_explained or is_copied({value: way.format(stand_ins[value])})):
                barred[value] |= trait
    return filling.template(barred, sources, flags)


def _with_stand_ins(outline: bytes) -> tuple[bytes, list[int], list[str]]:
    """The outline with a %s for each value, and each value's kind and stand-in."""
    parts = _PLACE.split(outline.replace(b"%", b"%%"))
    kinds: list[int] = []
    stand_ins: list[str] = []
    for at in range(1, len(parts), 2):
        written, *own = _STAND_INS[kind := parts[at][0]]
        for stand_in in own:
            stand_ins.append(stand_in.format(_NUMBERS[len(kinds)]))
            kinds.append(kind)
        parts[at] = written.encode()
    return b"".join(parts), kinds, stand_ins


def _parts(form: bytes, texts: list[str]) -> list[bytes]:
    """Every second one is an object that came inside a string."""
    return (form % tuple(it[1:-1] for it in map(msgspec.json.encode, texts))).split(_INNER)


def _record(form: bytes, texts: list[str]) -> bytes:
    parts = _parts(form, texts)
    parts[1::2] = [msgspec.json.encode(inner.decode()) for inner in parts[1::2]]
    return b"".join(parts)


def _fields(record: bytes, message: Message | Refusal) -> list[str]:
    """With no id if the record has none. Empty for a refusal."""
    if not isinstance(message, Message):
        return []
    return ["" if message.id == content_id(record) else message.id, *astuple(message)[1:]]


def _sources(fields: list[str], stand_ins: list[str]) -> list[list[int]] | None:
    """For each field, the values that it is made of. None unless each is a copy, used once."""
    values, sources = {text: value for value, text in enumerate(stand_ins)}, []
    for field, text in enumerate(fields):
        pieces = text.split(_SEPARATORS.get(field, "\0")) if text else []
        if len(pieces) > _MOST_SOURCES.get(field, 1) or not values.keys() >= set(pieces):
            return None
        sources.append([values[piece] for piece in pieces])
    used = list(chain.from_iterable(sources))
    return sources if len(set(used)) == len(used) else None


def _filled(sources: list[list[int]], flags: int, texts: list[str]) -> list[str] | None:
    """What a template with these sources gives. None if it leaves the record to the reader."""
    pieces = [[texts[value] for value in own] for own in sources]
    fields = list(map(" ".join, pieces))
    if flags & NEEDS_PYTHON or "<" in fields[BODY]:
        body = filling.visible_body("\0".join(pieces[BODY]), flags)
        return None if body is None else [*fields[:BODY], body, *fields[BODY + 1 :]]
    if len(pieces[BODY]) > 1:
        fields[BODY] = joined(pieces[BODY])
    return fields


def _depends_on_wording(value: Any) -> bool:
    """Headers in a list, parts of mail and Kafka Connect's strings: one value explains another."""
    if not isinstance(value, dict):
        return isinstance(value, list) and any(map(_depends_on_wording, value))
    own, service = plain_names[tuple(value)], service_of[tuple(value)]
    has_string = any(type(value[key]) is str for key in value if own[key] in names.ENVELOPE)
    is_connect_string = has_string and "schema" in own.values()
    if is_connect_string or (service and (service.headers or service.unpack)):
        return True
    return _depends_on_wording(list(value.values()))
