"""PDF, Word, RTF and S/MIME files as MIME, for the mail reader.

This runs only in the child process, so it may raise, hang or run out of memory.
"""

import base64
import hashlib
import io
import re
import struct
import zipfile
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO
from urllib.parse import quote

import olefile
import pypdfium2
from asn1crypto.cms import ContentInfo
from lxml import etree
from striprtf.striprtf import rtf_to_text

from router.pipeline.read.attachments.detect import starts_with_headers
from router.pipeline.read.limits import MAX_CHARACTERS, MAX_PAGES


def text_entity(pieces: Iterable[str]) -> bytes:
    """Takes no more pieces than fill the limit, so that a long document is not read to its end."""
    text = ""
    for piece in pieces:
        text += piece
        if len(text) >= MAX_CHARACTERS:
            break
    return entity("text/plain; charset=utf-8", text[:MAX_CHARACTERS].encode(errors="replace"))


def file_entity(name: str, data: bytes) -> bytes:
    escaped = quote(name[-100:], errors="replace")
    return entity(f"application/octet-stream; name*=utf-8''{escaped}", data)


def entity(content_type: str, data: bytes) -> bytes:
    head = f"Content-Type: {content_type}\nContent-Transfer-Encoding: base64\n\n"
    return head.encode() + base64.encodebytes(data)


def multipart(entities: list[bytes]) -> bytes:
    boundary = hashlib.sha256(b"".join(entities)).hexdigest().encode()
    parts = b"".join(b"--%s\n%s\n" % (boundary, each) for each in entities)
    return b"Content-Type: multipart/mixed; boundary=%s\n\n%s--%s--\n" % (boundary, parts, boundary)


# PDFium's marks for the hyphen of a word that was split at the end of a line.
_LINE_END_HYPHENS = dict.fromkeys((0x02, 0xFFFE))


def from_pdf(data: bytes) -> bytes:
    """The text of its first pages. A scan has none."""
    with pypdfium2.PdfDocument(data) as document:
        return text_entity(_pages(document))


def _pages(document: pypdfium2.PdfDocument) -> Iterator[str]:
    for page in islice(document, MAX_PAGES):
        yield page.get_textpage().get_text_range().translate(_LINE_END_HYPHENS) + "\n"
        page.close()


_BREAKS = {"p": "\n", "br": "\n", "cr": "\n", "tab": " ", "ptab": " ", "noBreakHyphen": "-"}
_UNSEEN = ("Fallback", "del", "moveFrom")  # a text box's second copy, and tracked changes


def from_docx(data: bytes) -> bytes:
    """The text of its body, as Word shows it with all changes accepted."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive, archive.open(_main_part(archive)) as xml:
        return text_entity(_docx_pieces(xml))


def _main_part(archive: zipfile.ZipFile) -> str:
    """Usually word/document.xml, but Word on the web writes document2.xml."""
    if "_rels/.rels" in archive.namelist():
        with archive.open("_rels/.rels") as xml:
            for _, relation in etree.iterparse(xml, resolve_entities=False):
                target = relation.get("Target", "").lstrip("/")
                if relation.get("Type", "").endswith("/officeDocument") and "word" in target:
                    return str(target)
    return "word/document.xml"


def _docx_pieces(xml: IO[bytes]) -> Iterator[str]:
    """Unpacks and parses only as much as the caller takes, which defuses a zip bomb."""
    unseen_depth, is_hidden = 0, False
    for event, element in etree.iterparse(xml, ("start", "end"), resolve_entities=False):
        name = element.tag.rpartition("}")[2]
        if name in _UNSEEN:
            unseen_depth += 1 if event == "start" else -1
        elif name == "r":
            is_hidden = False
        elif name == "vanish":
            is_hidden = {"0", "false", "off"}.isdisjoint(element.values())
        elif event == "end" and not unseen_depth:
            yield (element.text or "") if name == "t" and not is_hidden else _BREAKS.get(name, "")
        if event == "end":
            element.clear()


# Offsets in the file information block, which opens the WordDocument stream.
_VERSION, _FLAGS, _BODY_LENGTH, _PIECE_TABLE = 0x02, 0x0A, 0x4C, 0x1A2
_WORD_97 = 0xC0
_ENCRYPTED, _SECOND_TABLE = 0x100, 0x200
_ONE_BYTE_CHARACTERS = 0x40000000
_FIELD_CODE = re.compile("\x13[^\x13-\x15]*+[\x14\x15]?")  # such as a link's address
_CONTROLS = dict.fromkeys(range(0x20), "\n") | {0x1E: "-", 0x1F: ""}


def from_doc(data: bytes) -> bytes:
    """Word 97-2003. The text of its body is found as [MS-DOC] 2.4.1 describes."""
    with olefile.OleFileIO(io.BytesIO(data)) as file:
        main = file.openstream("WordDocument").read()
        (version,) = struct.unpack_from("<H", main, _VERSION)
        (flags,) = struct.unpack_from("<H", main, _FLAGS)
        if flags & _ENCRYPTED or version < _WORD_97:
            raise ValueError("encrypted, or older than Word 97")
        table = file.openstream("1Table" if flags & _SECOND_TABLE else "0Table").read()
    return text_entity(
        [_FIELD_CODE.sub("", "".join(_doc_pieces(main, table))).translate(_CONTROLS)]
    )


def _doc_pieces(main: bytes, table: bytes) -> Iterator[str]:
    (length,) = struct.unpack_from("<I", main, _BODY_LENGTH)
    (at,) = struct.unpack_from("<I", main, _PIECE_TABLE)
    while table[at] == 1:  # formatting, which comes before the pieces
        at += 3 + struct.unpack_from("<H", table, at + 1)[0]
    count = (struct.unpack_from("<I", table, at + 1)[0] - 4) // 12
    bounds = struct.unpack_from(f"<{count + 1}I", table, at + 5)
    descriptors = at + 5 + 4 * len(bounds)
    for index in range(count):
        characters = max(min(bounds[index + 1], length, MAX_CHARACTERS) - bounds[index], 0)
        (offset,) = struct.unpack_from("<I", table, descriptors + 8 * index + 2)
        if offset & _ONE_BYTE_CHARACTERS:
            start = (offset ^ _ONE_BYTE_CHARACTERS) // 2
            yield main[start : start + characters].decode("cp1252", "replace")
        else:
            yield main[offset : offset + 2 * characters].decode("utf-16-le", "replace")


_MAX_SOURCE = 500_000  # without pictures: about as much as striprtf reads within the time limit
_PICTURE = re.compile(rb"(?<![0-9a-fA-F])(?:[0-9a-fA-F]{64,}+\s*+)++")
_LINK_KEYWORD = re.compile(rb"HYPERLINK(?=\s)")  # or striprtf adds the link's address to the text
_HIDDEN = re.compile(rb"\{\\v(?=[ \\])")
_RAW_BYTE = re.compile(rb"[\x80-\xff]")  # striprtf applies the code page only to escaped ones


def from_rtf(data: bytes) -> bytes:
    """Its text, also if Outlook made it from HTML."""
    source = _LINK_KEYWORD.sub(b"", _PICTURE.sub(b" ", data)[:_MAX_SOURCE])
    source = _HIDDEN.sub(rb"{\\*\\v", source)
    source = _RAW_BYTE.sub(lambda byte: b"\\'%02x" % ord(byte[0]), source)
    text = rtf_to_text(source.decode("ascii"), errors="replace")
    # RTF writes a character beyond the first 65,536 as two surrogates.
    return text_entity([text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")])


def from_smime(data: bytes) -> bytes:
    """What a signed or compressed part wraps. The signature is not checked."""
    info = ContentInfo.load(data)
    kind = info["content_type"].native
    if kind == "signed_data":
        content = info["content"]["encap_content_info"]["content"].native or b""
    elif kind == "compressed_data":
        content = info["content"].decompressed
    else:
        return b""  # encrypted, which is no fault
    if content.startswith(b"Content-") or starts_with_headers(content):
        return bytes(content)
    # A signed file, as in invoice.pdf.p7m, or text that was signed with no MIME header.
    is_file = content.startswith((b"%PDF-", b"{\\rtf")) or b"\0" in content
    return file_entity("", content) if is_file else b"\n" + bytes(content)
