"""Bytes to text, when the charset's label may be missing, aliased or wrong."""

import codecs
import re

from router.read.charset_guess import fits, likeliest_codec
from router.read.charset_labels import MULTI_BYTE, WESTERN, codec_for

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
    if codec in MULTI_BYTE and _utf8_by_chance(text) and fits(data, MULTI_BYTE[codec]):
        return data.decode(codec, "replace")
    return text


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
        # Exchange labels plain UTF-8 so. Real UTF-16 lacks zeros only if it has no ASCII at all.
        return codec if labelled and not fits(data, "utf_8") else None
    sample = data[:1024]
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if labelled and codec != "utf_16":
        return codec
    if labelled or (max(even, odd) >= max(3, len(sample) / 4) and min(even, odd) * 20 < even + odd):
        return "utf_16_be" if even > odd else "utf_16_le"
    return None


def _seven_bit(data: bytes, codec: str | None) -> str:
    if not (codec and codec.startswith(_SEVEN_BIT)):
        codec = next((shifted for escape, shifted in _ESCAPES if escape in data), "ascii")
    if codec == "iso2022_kr":
        data = b"\x1b$)C" + data  # headers leave out the announcement
    try:
        return without_surrogates(data.decode(codec, "router.jis" if "jp" in codec else "replace"))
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
    if codec in MULTI_BYTE and fits(data, codec) and good < 8:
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
    if codec == "cp950" and not fits(data, codec):
        codec = "big5hkscs"
    return data.decode(codec, "router.jis" if codec == "euc_jp" else "replace")


def _is_legacy(codec: str) -> bool:
    return not codec.startswith(("utf", *_SEVEN_BIT))


def _windows_jis(error: UnicodeError) -> tuple[str, int]:
    """Reads the circled digits and extra kanji that Windows adds to JIS X 0208."""
    assert isinstance(error, UnicodeDecodeError)
    pair = error.object[error.start : error.start + 2]
    if len(pair) < 2 or pair[0] >> 7 != pair[1] >> 7 or min(byte & 0x7F for byte in pair) < 0x21:
        return "\ufffd", error.end
    row, cell = (byte & 0x7F for byte in pair)
    lead = (row + 1) // 2 + (0x70 if row < 0x5F else 0xB0)
    trail = cell + (0x1F + (cell > 0x5F) if row % 2 else 0x7E)
    return bytes((lead, trail)).decode("cp932", "replace")[0], error.start + 2


codecs.register_error("router.jis", _windows_jis)
