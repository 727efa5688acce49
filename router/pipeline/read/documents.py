"""What is neither mail, JSON nor a feed: a web page, other XML, plain text or a web form's post."""

import re
from contextlib import suppress
from urllib.parse import unquote_to_bytes

import msgspec
from turbohtml import unescape

from router.message import Message
from router.pipeline.read import field_names as names
from router.pipeline.read.binary import refuse_binary
from router.pipeline.read.feed.items import after_prolog
from router.pipeline.read.field_names import plain_name
from router.pipeline.read.html import HTML_TAG, is_page, readable, stated_charset, visible_text
from router.pipeline.read.limits import MAX_PARTS, check_count
from router.pipeline.read.mail.headers import content_types, parameter, read_head
from router.pipeline.read.mail.message import Part, child_spans
from router.pipeline.read.mail.transfer import transfer_decoded
from router.pipeline.read.passages import one_line
from router.storage.text import decode

_XML_ROOT = re.compile(r"<([\w:.-]++)")
_TITLE = re.compile(r"<title(?:\s[^<>]*+|)>([^<]*+)", re.IGNORECASE)
_XML_LABEL = re.compile(
    r"<(topics?|labels?|categor(?:y|ies)|tags?|folder|newsgroups|keywords?|genres?|rights"
    r"|copyright)(?:\s[^<>]*+|)(?<!/)>"
    r"(?:[^<]*+<(?!/\1>)|){0,40}+[^<]*+</\1>",
    re.IGNORECASE,
)
_XML_TAG = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)|<[/?]?[^\W\d][^<>]*+>", re.S)


def read_document(data: bytes) -> Message:
    refuse_binary(data)
    if not data[:4096].lstrip().startswith(b"<"):
        return Message("", body=readable(decode(data)))
    text = decode(data, stated_charset(data, None))
    start = after_prolog(text)
    if is_page(text) or is_page(text[start : start + 100]):
        title = _TITLE.search(text)
        return Message("", one_line(unescape(title[1])) if title else "", visible_text(text))
    root = _XML_ROOT.match(text, start)
    is_xml = root and (text.lstrip().startswith("<?xml") or text.rstrip().endswith(f"</{root[1]}>"))
    if root and is_xml and not HTML_TAG.match(text, start):
        return Message("", body=_xml_text(text[start:]))
    return Message("", body=readable(text))


def _xml_text(markup: str) -> str:
    """XML of no known kind, in which every element separates words."""
    pieces = (piece.strip() for piece in _XML_TAG.split(_XML_LABEL.sub(" ", markup)) if piece)
    return "\n".join(readable(piece) for piece in pieces if piece)


# A post may have been saved with its request line and headers.
_REQUEST = re.compile(
    rb"(?:(?:POST|PUT) \S++ HTTP/.*+\n|)(?:[\w-]++:.*+\n(?:[ \t].*+\n|)*+){1,99}\r?\n"
)
_MULTIPART = re.compile(rb"\s*+--.++\n(?i:(?:content-.*+\n){0,3}?content-disposition: *form-data)")
_FIRST_PAIR = re.compile(rb"[\w.%+\[\]-]{1,100}=[^\s&]*+&\S++\s*+\Z")
_WHOLE_MAIL = ("email", "bodymime")
_MESSAGE_NAMES = frozenset((*names.TITLE, *names.ANY_BODY, "bodymime", "payload"))

_Field = tuple[bytes, str | None]  # a value, and its charset if it states one


def read_form(data: bytes) -> dict[str, str] | None:
    """None if `data` is not a form that holds a message. Uploaded files are left out."""
    if request := _REQUEST.match(data):
        if b"form-" not in request[0].lower():
            return None
        data = data[request.end() :]
    if _MULTIPART.match(data):
        fields = _multipart(data)
    elif _FIRST_PAIR.match(data):
        fields = _urlencoded(data.rstrip())
    else:
        return None
    if _MESSAGE_NAMES.isdisjoint(map(plain_name, fields)):
        return None
    charsets: dict[str, str] = {}  # SendGrid lists each field's charset in a field of its own
    with suppress(KeyError, msgspec.DecodeError, UnicodeDecodeError):
        charsets = msgspec.json.decode(fields["charsets"][0], type=dict[str, str])
    return {
        # A whole mail names its own charsets, so its bytes have to survive.
        name: value.decode(errors="surrogateescape")
        if plain_name(name) in _WHOLE_MAIL
        else decode(value, stated or charsets.get(name))
        for name, (value, stated) in fields.items()
    }


def _urlencoded(data: bytes) -> dict[str, _Field]:
    pairs = data.replace(b"+", b" ").split(b"&", MAX_PARTS)
    check_count(len(pairs), MAX_PARTS, "the form", "fields")
    fields: dict[str, _Field] = {}
    for name, _, value in (pair.partition(b"=") for pair in pairs):
        fields.setdefault(decode(unquote_to_bytes(name)), (unquote_to_bytes(value), None))
    return fields


def _multipart(data: bytes) -> dict[str, _Field]:
    boundary = data.lstrip()[2:].partition(b"\n")[0].strip()
    head, _ = read_head(b'Content-Type: multipart/form-data; boundary="%s"\n\n' % boundary, 0, 2000)
    fields: dict[str, _Field] = {}
    for count, (start, end) in enumerate(child_spans(Part(head, b"", data, 0, len(data))), 1):
        check_count(count, MAX_PARTS, "the form", "fields")
        own, body = read_head(data, start, end)
        name = parameter(own.disposition, "name")
        if name and (plain_name(name) in _WHOLE_MAIL or b"filename" not in own.disposition):
            value = data[body:end].removesuffix(b"\n").removesuffix(b"\r")
            charset = content_types[own.content_type].charset
            fields.setdefault(name, (transfer_decoded(value, own.encoding), charset))
    return fields
