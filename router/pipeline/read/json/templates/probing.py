"""Makes an outline's template by asking the reader, which alone knows what names mean.

The reader is given the outline with a stand-in for each value, and each field of its message
shows where it came from. Then each value in turn is given each trait. If the reader does
anything but copy it as before, records whose value has that trait are left to the reader.
Only markup in the body is allowed for: a template takes it off as the reader does.
"""

import re
from base64 import b64encode
from collections.abc import Callable
from itertools import chain, product
from typing import Any

import msgspec
from msgspec.structs import astuple

from router.message import Message, Refusal, content_id
from router.pipeline.read import field_names as names
from router.pipeline.read.encoded import BODY, RECIPIENTS
from router.pipeline.read.feed.items import SITE
from router.pipeline.read.json.fields import plain_names
from router.pipeline.read.json.parsing import small_object
from router.pipeline.read.json.services import service_of
from router.pipeline.read.json.templates import filling, outlines
from router.pipeline.read.json.templates.filling import NO_TEMPLATE
from router.pipeline.read.passages import joined

_PLACE = re.compile(b"([%s])" % bytes(outlines.KINDS))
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
    decoded = small_object(plain := _record(form, stand_ins))
    if decoded is None or not (fields := _fields(plain, read(plain))):
        return NO_TEMPLATE
    if not (sources := _sources(fields, stand_ins)) or _depends_on_wording(decoded):
        return NO_TEMPLATE
    bodies = sources[BODY]
    are_html = dict.fromkeys(bodies, False)

    def is_copied(value: int, text: str) -> bool:
        texts = [*stand_ins[:value], text, *stand_ins[value + 1 :]]
        record, expected = _record(form, texts), _filled(sources, are_html, texts)
        return expected is None or expected == _fields(record, read(record))

    for value in bodies:
        if kinds[value] in (outlines.TEXT, outlines.WORD):
            are_html[value] = not is_copied(value, _ANGLED.format(stand_ins[value]))
    if len(bodies) == 2 and not is_copied(bodies[1], stand_ins[bodies[0]] + "."):
        return NO_TEMPLATE  # lists and unknown fields are joined in other ways
    barred = [0] * len(kinds)
    for value, kind in enumerate(kinds):
        for trait, way in _VARIED.get(kind, ()):
            is_explained = way == _MAIL and barred[value] & filling.CAPITALS  # base64 has capitals
            if not (is_explained or is_copied(value, way.format(stand_ins[value]))):
                barred[value] |= trait
    return filling.template(barred, sources, list(are_html.values()))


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


def _record(form: bytes, texts: list[str]) -> bytes:
    return form % tuple(spelled[1:-1] for spelled in map(msgspec.json.encode, texts))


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


def _filled(
    sources: list[list[int]], are_html: dict[int, bool], texts: list[str]
) -> list[str] | None:
    """What a template with these sources gives. None if it leaves the record to the reader."""
    pieces = [[texts[value] for value in own] for own in sources]
    fields = list(map(" ".join, pieces))
    if any(are_html.values()) or "<" in fields[BODY]:
        first, second = [*zip(pieces[BODY], are_html.values(), strict=True), ("", False)][:2]
        fields[BODY] = filling.visible_body(*first, *second)
        return fields if fields[BODY] else None
    if len(pieces[BODY]) == 2:
        fields[BODY] = joined(pieces[BODY])
    return fields


def _depends_on_wording(value: Any) -> bool:
    """Services, and Kafka Connect's strings, are read by what one value says of another."""
    if not isinstance(value, dict):
        return isinstance(value, list) and any(map(_depends_on_wording, value))
    own = plain_names[tuple(value)]
    has_string = any(type(value[key]) is str for key in value if own[key] in names.ENVELOPE)
    if service_of[tuple(value)] or (has_string and "schema" in own.values()):
        return True
    return any(map(_depends_on_wording, value.values()))
