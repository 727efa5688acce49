"""Bytes to text, when the charset's label may be missing, aliased or wrong."""

import codecs
import re

from router.pipeline.read.text.charset_guess import likeliest_codec
from router.pipeline.read.text.charset_labels import MULTI_BYTE, WESTERN, codec_for, errors_for
from router.pipeline.read.text.mojibake import undoubled

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf_32"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf_32"),
    (codecs.BOM_UTF16_LE, "utf_16"),
    (codecs.BOM_UTF16_BE, "utf_16"),
)
_ESCAPES = (
    (b"\x1b$B", "iso2022_jp_ext"),
    (b"\x1b$@", "iso2022_jp_ext"),
    (b"\x1b(I", "iso2022_jp_ext"),
    (b"\x1b$)C", "iso2022_kr"),
)
_ASCII_AS_IS = (None, "utf_8", WESTERN)
_SEVEN_BIT = ("utf_7", "hz", "iso2022")
_PAGES = bytes([*range(0x0A), 0x0E])  # the upper byte of Latin, Cyrillic, Arabic, Thai and others
_DOUBLED = re.compile(rb"\xc3[\x82-\xb4](?:\xc2[\x80-\xbf]|\xe2[\x80\x82]|\xc5)")
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_BYTES = re.compile("[\udc80-\udcff]+")


def decode(data: bytes, declared: str | None = None) -> str:
    """The text of `data`, without a byte-order mark. Never raises.

    The evidence, strongest first: a byte-order mark, being valid UTF-8, the label, and a guess.
    """
    codec = codec_for(declared) if declared else None
    if codec in _ASCII_AS_IS and data.isascii() and 0 not in data and 0x1B not in data:
        return data.decode("ascii")
    if wide := wide_codec(data, codec):
        return data.decode(wide, "replace")
    if data.isascii():
        if 0x1B in data or (codec and codec.startswith(_SEVEN_BIT)):
            return _seven_bit(data, codec)
        return data.decode("ascii")
    if data.startswith(codecs.BOM_UTF8):
        data, codec = data[3:], "utf_8"
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return _damaged_utf8(data, codec) or _legacy(data, codec)
    if codec in MULTI_BYTE and _utf8_by_chance(text) and _fits(data, MULTI_BYTE[codec]):
        return data.decode(codec, "replace")
    return undoubled(text) if _DOUBLED.search(data) else text


def header_charset(mail: bytes, declared: str | None) -> str | None:
    """For raw bytes in a header, which alone are too few to judge by."""
    codec, start = codec_for(declared), mail[:16384]
    if codec not in _ASCII_AS_IS or "\ufffd" not in start.decode(errors="replace")[:-1]:
        return declared
    return likeliest_codec(start, None if codec == "utf_8" else codec)


def encode(text: str) -> bytes:
    """UTF-8, giving back the original bytes where `text` was read with `surrogateescape`."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return without_surrogates(text).encode()


def without_surrogates(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def wide_codec(data: bytes, codec: str | None = None) -> str | None:
    """UTF-16 or UTF-32, if a mark, the label or the pattern of zero bytes says so."""
    if data[:1] in b"\xff\xfe\0":
        for mark, marked in _MARKS:
            if data.startswith(mark):
                return marked
    labelled = codec is not None and codec.startswith(("utf_16", "utf_32"))
    if 0 not in data:
        # Exchange labels ordinary text so. Real UTF-16 with a space or a line end has zeros.
        return codec if labelled and not _could_be_narrow(data) else None
    if labelled and codec != "utf_16":
        return codec
    sample = data[:1024]
    even, odd = (
        len(half) - len(half.translate(None, _PAGES)) for half in (sample[::2], sample[1::2])
    )
    if labelled or (
        max(even, odd) >= max(3, len(sample) * 0.4) and min(even, odd) * 8 < even + odd
    ):
        return "utf_16_be" if even > odd else "utf_16_le"
    return None


def _fits(data: bytes, codec: str) -> bool:
    try:
        data.decode(codec)
    except UnicodeError:
        return False
    return True


def _could_be_narrow(data: bytes) -> bool:
    if len(data) % 2 or data.isalnum() or data.count(b" ") * 20 > len(data):
        return True
    return _fits(data, "utf_8") and (len(data) > 8 or not data.isascii())


def _seven_bit(data: bytes, codec: str | None) -> str:
    if not (codec and codec.startswith(_SEVEN_BIT)):
        codec = next((shifted for escape, shifted in _ESCAPES if escape in data), "ascii")
    if codec == "iso2022_kr":
        data = b"\x1b$)C" + data  # headers leave out the announcement
    try:
        return without_surrogates(data.decode(codec, errors_for(codec)))
    except RuntimeError:  # CPython's ISO-2022 codecs raise this on some unknown escapes
        return data.decode("ascii")


def _utf8_by_chance(text: str) -> bool:
    """A word or two of Chinese or Korean can be valid UTF-8 for a jumble of small alphabets."""
    if len(text) > 200 or max(text) >= "\u0800" or re.search("[A-Za-z][^\0-\x7f]", text):
        return False
    return len({ord(char) >> 8 for char in text if char > "\x7f"}) > 1


def _damaged_utf8(data: bytes, codec: str | None) -> str | None:
    """UTF-8 that was cut short, or had a footer in another charset added."""
    valid = data.decode(errors="ignore")
    good = len(valid) - len(valid.encode("ascii", "ignore"))
    bad = len(data) - len(valid.encode())
    # Legacy Asian text forms one valid sequence for every three or so bad bytes, by chance.
    if good < (bad if codec == "utf_8" else 2 * bad + 1) and not _latin_mixture(data, good):
        return None
    if codec in MULTI_BYTE and _fits(data, codec) and good < 8:
        return None
    other = codec if codec and codec not in MULTI_BYTE and _is_legacy(codec) else WESTERN
    return _ESCAPED_BYTES.sub(
        lambda found: (
            encode(found[0]).decode(other, "replace") if bad > 3 or _inside(found) else " "
        ),
        data.decode(errors="surrogateescape"),
    )


def _inside(found: re.Match[str]) -> bool:
    """Whether the stray bytes are something other than a last character cut in half."""
    return found.end() < len(found.string) or found.string[found.start() - 1].isascii()


def _latin_mixture(data: bytes, good: int) -> bool:
    """Accents as UTF-8 inside ASCII words, which no legacy text has by chance."""
    return good > 0 and 2 * len(re.findall(rb"\xc3(?<=[a-z]\xc3)[\xa0-\xbf]", data)) >= good


def _legacy(data: bytes, declared: str | None) -> str:
    codec = likeliest_codec(data, declared if declared and _is_legacy(declared) else None)
    if codec == "cp950" and not _fits(data, codec):
        codec = "big5hkscs"
    return data.decode(codec, errors_for(codec))


def _is_legacy(codec: str) -> bool:
    return not codec.startswith(("utf", *_SEVEN_BIT))
