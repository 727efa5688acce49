"""A mail's headers: where they end, and the text, addresses and content type that they hold."""

import binascii
import re
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec

from router.pipeline.read.field_names import may_hold_text
from router.pipeline.read.limits import Memo
from router.pipeline.read.mail.transfer import loose_base64
from router.pipeline.read.passages import one_line
from router.storage.text import decode, encode, wide_codec

# Spaces inside a word are illegal and common, and so is a last word that was cut short.
_WORD = re.compile(
    rb"=\?([^?\s*]{0,40})(?:\*[\w-]{0,20})?\?([BbQq])\?(.*?)"
    rb"(?:\?=(?![0-9A-F]{2}[^\s?]{0,75}\?=)|\Z)",
    re.DOTALL,
)
# Base64 that was cut between two words in the middle of a group of four.
_CUT_GROUP = re.compile(rb"(\?[Bb]\?(?:[\w+/]{4}){0,30}+[\w+/])\?=\s*+=\?[\w-]{1,40}\?[Bb]\?")
_STATEFUL = ("utf-7", "utf-16", "iso-2022-jp")  # each word starts afresh


def header_text(value: bytes, charset: str | None = None) -> str:
    """One line. `charset` is the body's, and is tried on raw bytes."""
    if value.isascii() and 0x1B not in value:
        text = value.decode()
        if "=?" not in text:
            text = text.strip()
            return one_line(text) if "\n" in text else text
    pieces = [decode(data, label or charset) for label, data in _runs(value) if data]
    return one_line("".join(pieces))


def _runs(value: bytes) -> list[tuple[str, bytes]]:
    """Neighbouring words in one charset are joined first: a character may straddle them."""
    runs: list[tuple[str, list[bytes]]] = []
    position = 0
    value = _CUT_GROUP.sub(lambda cut: cut[1], value)
    for word in _WORD.finditer(value):
        between = value[position : word.start()]
        if between.strip():
            runs.append(("", [between]))
        label = word[1].decode("latin-1").lower()
        quoted = word[2] in b"Qq"
        data = binascii.a2b_qp(word[3], header=True) if quoted else loose_base64(word[3])
        if runs and runs[-1][0] == label and label not in _STATEFUL:
            runs[-1][1].append(data)
        else:
            runs.append((label, [data]))
        position = word.end()
    runs.append(("", [value[position:]]))
    return [(label, b"".join(chunks)) for label, chunks in runs]


class Head(NamedTuple):
    """The first value of each field that the reader uses, still folded and encoded, or empty."""

    sender: bytes
    subject: bytes
    to: bytes
    cc: bytes
    date: bytes
    message_id: bytes
    list_id: bytes
    content_type: bytes
    encoding: bytes
    disposition: bytes
    content_id: bytes


USED = (
    b"from subject to cc date message-id list-id "
    b"content-type content-transfer-encoding content-disposition content-id"
).split()
NO_HEAD = Head(*[b""] * len(USED))  # of text that opens with no field at all
_STANDARD = frozenset(USED).union(
    b"bcc sender reply-to received return-path delivered-to mime-version in-reply-to references "
    b"newsgroups path organization lines nntp-posting-host followup-to distribution xref sent "
    b"keywords user-agent dkim-signature importance precedence status content-length".split()
)
_MAX_ODD_LINES = 8
FIRST_LINE_BYTES = 2000

# The empty last choices in possessive groups avoid a fault in `re` before Python 3.11.5.
_VALUE = rb".*+\n(?:[ \t].*+\n|)*+"
_FIRST_USES = b"|".join(
    rb"[%s%s](?i:%s):(?(%d)(?!))(%s)" % (name[:1], name[:1].upper(), name[1:], group, _VALUE)
    for group, name in enumerate(USED, 1)
)
# Received, X- and indented lines are most of a real header, so they are tried first.
_TIDY_LINE = rb"[ \t].*+\n|Received:.*+\n|X-.*+\n|%s|[!-9;-~]++:.*+\n" % _FIRST_USES
_TIDY_BLOCK = re.compile(rb"(?![ \t])(?:%s|)*+\r?\n" % _TIDY_LINE)
_FIELD = re.compile(rb"([!-9;-~]++)[ \t]*+:(.*+\n?(?:[ \t]++[^\s].*+\n?|)*+)")
_LINE = re.compile(rb".*\n?")
_ENVELOPE = re.compile(rb"\s*+(?:>?From (?!\s*+:).*+\n|)")
_BLANK_BUT_FOR_SPACES = re.compile(rb"\n[ \t]+\r?\n")
_PARAMETERS = {
    name: re.compile(
        rb"""\b%s(\*\d{0,3}\*?|)\s*+=\s*+(?:"([^"]*+)|([^;\s]*+))""" % name.encode(), re.IGNORECASE
    )
    for name in ("charset", "boundary", "format", "delsp", "name", "filename", "start")
}


def header_values(raw: bytes | str, name: str) -> list[str]:
    """Every value of the header `name`, unfolded and decoded. Empty if `raw` has no headers."""
    data = encode(raw) if isinstance(raw, str) else raw
    if wide_codec(data[:1024]):
        data = decode(data).encode()
    found = all_fields(data.removeprefix(b"\xef\xbb\xbf"))
    wanted = encode(name).lower()
    charset = parameter(dict(found).get(b"content-type", b""), "charset")
    return [header_text(value, charset) for field, value in found if field == wanted]


def header_fields(headers: Any) -> dict[Any, Any]:
    """The first value of each header, however JSON or a form holds them.

    That is as an object, a list of pairs or of `{"name": ..., "value": ...}`, or a block of text.
    """
    if isinstance(headers, str):
        try:
            headers = msgspec.json.decode(encode(headers))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            headers = encode(headers)
    if isinstance(headers, bytes):
        found = reversed(all_fields(headers))
        return {name.decode(): value.decode(errors="replace") for name, value in found}
    if not isinstance(headers, list):
        return headers if isinstance(headers, dict) else {}
    named: dict[Any, Any] = {}
    for header in headers:
        match header:
            case (
                [str(name), value]
                | {"name": str(name), "value": value}
                | {"Name": str(name), "Value": value}
            ):
                named.setdefault(name, value)
    return named


def with_line_feeds(data: bytes) -> bytes:
    """Old Mac programs end lines with a carriage return alone."""
    is_usual = data.find(0x0A, 0, FIRST_LINE_BYTES) >= 0 or 0x0D not in data[:200]
    return data if is_usual else data.replace(b"\r", b"\n")


def first_header(data: bytes, start: int, end: int) -> int:
    """The position after any blank lines and mbox `From ` line."""
    found = _ENVELOPE.match(data, start, end)
    return found.end() if found else start


def read_head(data: bytes, start: int, end: int) -> tuple[Head, int]:
    """The fields that start at `start`, and where the body starts."""
    if block := _TIDY_BLOCK.match(data, start, end):
        stop = block.end()
        last_line = data.rfind(b"\n", start, stop - 3) + 1
        # A line of spaces may have stood for the blank line, with indented text after it.
        if data[last_line] > 0x20 or not _BLANK_BUT_FOR_SPACES.search(data, start, stop):
            return tuple.__new__(Head, block.groups(b"")), stop
    found, stop = fields(data, start, end)
    if not found:
        return NO_HEAD, stop
    if not data.endswith((b"\n\n", b"\n\r\n"), start, stop):
        stop = _before_labelled_text(data, start, stop, [name for name, _ in found])
    first = dict(reversed(found))
    return Head(*(first.get(name, b"") for name in USED)), stop


def _before_labelled_text(data: bytes, start: int, stop: int, names: list[bytes]) -> int:
    """With no blank line to part them, last lines such as "Message: ..." are the body."""
    block = data[start:stop].lower()
    for name in reversed(names):
        if is_standard(name) or not name.isalpha() or not may_hold_text(name.decode()):
            break
        stop = start + block.rfind(b"\n" + name, 0, stop - start) + 1
    return stop


def all_fields(mail: bytes) -> list[tuple[bytes, bytes]]:
    mail = with_line_feeds(mail)
    return fields(mail, first_header(mail, 0, len(mail)), len(mail))[0]


def fields(data: bytes, start: int, end: int) -> tuple[list[tuple[bytes, bytes]], int]:
    """Every field, by lower-case name, and where the body starts.

    A line that is no field starts the body, unless real headers follow soon. Then it is the
    rest of a value that was folded without an indent.
    """
    found: list[tuple[bytes, list[bytes]]] = []
    seen: set[bytes] = set()
    position = start
    while position < end:
        if field := _FIELD.match(data, position, end):
            found.append((field[1].lower(), [field[2]]))
            seen.add(found[-1][0])
            position = field.end()
        elif found and (resumed := _next_header(data, position, end, seen)):
            found[-1][1].append(b" " + data[position:resumed])
            position = resumed
        else:
            break
    if data.startswith((b"\n", b"\r\n"), position, end):
        position = data.index(b"\n", position) + 1
    return [(name, b"".join(value)) for name, value in found], position


def _next_header(data: bytes, start: int, end: int, seen: set[bytes]) -> int | None:
    """Where fields resume, if a standard one not yet seen comes before the next blank line."""
    resumed = None
    for line in islice(_LINE.finditer(data, start, end), _MAX_ODD_LINES):
        if not line[0].strip(b"\r\n") or line[0].startswith(b"--"):
            break
        if field := _FIELD.match(line[0]):
            resumed = resumed or line.start()
            name = field[1].lower()
            if is_standard(name) and (name not in seen or name == b"received"):
                return resumed
    return None


def is_standard(name: bytes) -> bool:
    return name in _STANDARD or name.startswith((b"x-", b"list-", b"resent-"))


def parameter(value: bytes, name: str) -> str | None:
    """A parameter of a Content-Type or Content-Disposition, with RFC 2231 pieces joined."""
    found = _PARAMETERS[name].search(value)
    if not (found and found[1]):
        return found and (found[2] or found[3] or b"").decode("latin-1")
    pieces = _PARAMETERS[name].findall(value)
    pieces.sort(key=lambda piece: int(piece[0].strip(b"*") or 0))
    joined: str = b"".join(quoted or bare for _, quoted, bare in pieces).decode("latin-1")
    if pieces[0][0].endswith(b"*"):
        return unquote(joined.split("'", 2)[-1], "latin-1")
    return joined


_PUNCTUATION = '<>,;:"()[]'
_SEPARATORS = bytes.maketrans(_PUNCTUATION.encode(), b" " * len(_PUNCTUATION))
_USUAL = re.compile(r'("[^"]*+"|[^"<]*+)\s*+<([^\s<>@,:()]++@[^\s<>,()]++)>')
_BARE = re.compile(r'([^\s<>@,:()"]++@[^\s<>,()"]++)(?:\Z| \(([^()]*+)\))')
_MAX_MAILBOX = 1000
_COMMENT = re.compile(r"\((?:[^()\\]|\\.){0,200}\)")


def name_and_address(text: str) -> tuple[str, str]:
    """The first mailbox of `Name <a@b>`, `a@b (Name)`, `a@b`, `Name`, or something like them."""
    if "<" in text and (found := _USUAL.match(text)):
        return found[1].strip(" \"'"), found[2].lower()
    if found := _BARE.match(text):
        return found[2] or "", found[1].lower()
    text = text[:_MAX_MAILBOX]
    words = text.encode().translate(_SEPARATORS).decode().split()
    if "@" not in text:
        return " ".join(words), ""
    bare = _COMMENT.sub("", text)
    candidates = addresses(bracketed(bare).encode()) or addresses(text.encode())
    return " ".join(word for word in words if "@" not in word), candidates.partition(" ")[0]


def addresses(header: bytes) -> str:
    """Every address once, in lower case, with a space between them."""
    words = header.translate(_SEPARATORS).decode(errors="replace").lower().split()
    if len(words) == 1:
        return words[0] if "@" in words[0] else ""
    return " ".join({word.strip("'"): 0 for word in words if "@" in word and "=?" not in word})


def bracketed(text: str) -> str:
    """What stands in `<...>`, as in Message-ID and List-Id, or else the whole text."""
    _, bracket, rest = text.rpartition("<")
    return (rest.partition(">")[0] if bracket else text).strip()


_MEDIA_TYPE = re.compile(rb"""[\s"']*+(?:\([^)]*\)\s*+|)([\w.+-]++)\s*+/\s*+([\w.+-]++)""")


class ContentType(NamedTuple):
    kind: bytes  # the media type in lower case, or empty
    charset: str | None = None
    splits_words: bool = False  # format=flowed with DelSp
    is_body: bool = False  # plain text or HTML, and no file


@Memo  # a few spellings make up nearly all mail
def content_types(value: bytes) -> ContentType:
    found = _MEDIA_TYPE.match(value)
    kind = (found[1] + b"/" + found[2]).lower() if found else b""
    if kind.startswith(b"multipart/"):
        return ContentType(kind)
    flow = f"{parameter(value, 'format')} {parameter(value, 'delsp')}"
    is_body = kind in (b"text/plain", b"", b"text/html") and b".eml" not in value.lower()
    return ContentType(kind, parameter(value, "charset"), flow.lower() == "flowed yes", is_body)
