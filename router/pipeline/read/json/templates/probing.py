"""Makes an outline's template by asking the reader, which alone knows what names mean.

The reader is given the outline with a stand-in for each value, and each field of its message
shows where it came from. Then each value in turn is given each trait. If the reader does
anything but copy it as before, records whose value has that trait are left to the reader.
Only markup in the body is allowed for: a template takes it off as the reader does.
"""

import re
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, product
from typing import Any

import msgspec
from msgspec.structs import astuple

from router.message import Message, Refusal, content_id
from router.pipeline.read import field_names as names
from router.pipeline.read.encoded import BODY, ID, RECIPIENTS
from router.pipeline.read.feed.items import SITE
from router.pipeline.read.json.fields import shapes
from router.pipeline.read.json.parsing import small_object
from router.pipeline.read.json.services import service_of
from router.pipeline.read.json.templates import outlines, traits
from router.pipeline.read.json.templates.filling import (
    MAX_BODIES,
    MAX_RECIPIENTS,
    NO_TEMPLATE,
    template,
    visible_body,
)
from router.pipeline.read.passages import joined_pair

Read = Callable[[bytes], Message | Refusal]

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
_OF_ADDRESS = [(traits.CAPITALS, "A{}"), (traits.NAMES_FEED, SITE + "{}")]
_OF_WORD = [
    *_OF_ADDRESS,
    *((traits.MARKUP, it) for it in ("<p>{}</p>", "<p></p>", "=?utf-8?q?a?={}")),
    (traits.ANGLED, _ANGLED),
    (traits.PUNCTUATED, "a,b@c,{}"),
    *((traits.WRAPS, it) for it in ('{{"title":"a","body":"{}"}}', _MAIL)),
]
_OF_TEXT = [
    *_OF_WORD,
    *((traits.PADDED, it) for it in (" {} ", " ")),
    (traits.SPACING, "a \n\tb {}"),
    (traits.WIDE, "cafÃ© {}"),
    (traits.SHORT, "é"),
    (traits.LONG, "{}" + " and on" * 200),
]
_VARIED = {
    outlines.TEXT: _OF_TEXT,
    outlines.WORD: _OF_WORD,
    **dict.fromkeys((outlines.ADDRESS, outlines.BRACKETED, outlines.MAILBOX), _OF_ADDRESS),
}
_SEPARATORS = {BODY: "\n", RECIPIENTS: " "}
_MOST_SOURCES = {BODY: MAX_BODIES, RECIPIENTS: MAX_RECIPIENTS}


class _Probes:
    """Records with one outline."""

    def __init__(self, outline: bytes) -> None:
        parts = _PLACE.split(outline.replace(b"%", b"%%"))
        self.kinds: list[int] = []  # by value
        self.stand_ins: list[str] = []
        for at in range(1, len(parts), 2):
            written, *stand_ins = _STAND_INS[kind := parts[at][0]]
            for stand_in in stand_ins:
                self.stand_ins.append(stand_in.format(_NUMBERS[len(self.kinds)]))
                self.kinds.append(kind)
            parts[at] = written.encode()
        self._form = b"".join(parts)
        self._spelled = list(map(_spelled, self.stand_ins))

    def record(self, changes: dict[int, str]) -> bytes:
        spelled = self._spelled.copy()
        for value, text in changes.items():
            spelled[value] = _spelled(text)
        return self._form % tuple(spelled)

    def variations(self) -> Iterator[tuple[int, int, str]]:
        """A value, a trait, and its stand-in with that trait."""
        for value, (kind, stand_in) in enumerate(zip(self.kinds, self.stand_ins, strict=True)):
            for trait, form in _VARIED.get(kind, ()):
                yield value, trait, form.format(stand_in)


def template_of(outline: bytes, read: Read) -> bytes:
    probes = _Probes(outline)
    decoded = small_object(plain := probes.record({}))
    if decoded is None:
        return NO_TEMPLATE
    sources = _sources(_fields(plain, read(plain)), probes.stand_ins)
    if sources is None or _depends_on_wording(decoded):
        return NO_TEMPLATE

    are_html = dict.fromkeys(sources[BODY], False)

    def are_copied(cases: list[dict[int, str]]) -> list[bool]:
        records = list(map(probes.record, cases))
        found = map(_fields, records, map(read, records))
        expected = (_filled(sources, are_html, probes.stand_ins, changes) for changes in cases)
        return [other is None or one == other for one, other in zip(found, expected, strict=True)]

    for value in are_html:
        if probes.kinds[value] in (outlines.TEXT, outlines.WORD):
            angled = _ANGLED.format(probes.stand_ins[value])
            are_html[value] = not all(are_copied([{value: angled}]))
    if len(sources[BODY]) == 2:  # lists and unknown fields are joined in other ways
        first, second = sources[BODY]
        if are_copied([{second: probes.stand_ins[first] + "."}]) != [True]:
            return NO_TEMPLATE
    barred, variations = [0] * len(probes.kinds), list(probes.variations())
    copied = are_copied([{value: text} for value, _, text in variations])
    for (value, trait, text), is_copied in zip(variations, copied, strict=True):
        is_explained = text == _MAIL and barred[value] & traits.CAPITALS  # as base64 has capitals
        barred[value] |= 0 if is_copied or is_explained else trait
    return template(barred, sources, list(are_html.values()))


def _spelled(text: str) -> bytes:
    return msgspec.json.encode(text)[1:-1]


def _fields(record: bytes, message: Message | Refusal) -> list[str] | None:
    """With no id if the record has none."""
    if not isinstance(message, Message):
        return None
    fields = list(astuple(message))
    fields[ID] = "" if message.id == content_id(record) else message.id
    return fields


def _sources(fields: list[str] | None, stand_ins: list[str]) -> list[list[int]] | None:
    """For each field, the values that it is made of. None unless each is a copy, used once."""
    if fields is None:
        return None
    values, sources = {text: value for value, text in enumerate(stand_ins)}, []
    for field, text in enumerate(fields):
        pieces = text.split(_SEPARATORS.get(field, "\0")) if text else []
        if len(pieces) > _MOST_SOURCES.get(field, 1) or not values.keys() >= set(pieces):
            return None
        sources.append([values[piece] for piece in pieces])
    used = list(chain.from_iterable(sources))
    return sources if len(set(used)) == len(used) else None


def _filled(
    sources: Sequence[list[int]],
    are_html: dict[int, bool],
    stand_ins: list[str],
    changes: dict[int, str],
) -> list[str] | None:
    """What a template with these sources gives. None if it leaves the record to the reader."""
    pieces = [[changes.get(value, stand_ins[value]) for value in own] for own in sources]
    fields = list(map(" ".join, pieces))
    if any(are_html.values()) or "<" in fields[BODY]:
        first, second = [*zip(pieces[BODY], are_html.values(), strict=True), ("", False)][:2]
        fields[BODY] = visible_body(*first, *second)
        return fields if fields[BODY] else None
    if len(pieces[BODY]) == 2:
        fields[BODY] = joined_pair(*pieces[BODY])
    return fields


def _depends_on_wording(value: Any) -> bool:
    """Services, and Kafka Connect's strings, are read by what one value says of another."""
    if not isinstance(value, dict):
        return isinstance(value, list) and any(map(_depends_on_wording, value))
    shape = shapes[tuple(value)]
    wrapped = (value[key] for name in shape.among[names.ENVELOPE] for key in shape.spellings[name])
    if service_of(shape) or ("schema" in shape.spellings and str in map(type, wrapped)):
        return True
    return any(map(_depends_on_wording, value.values()))
