"""From a charset's label, as people spell it, to the codec that reads the most of it."""

import codecs
import re
from encodings.aliases import aliases
from functools import lru_cache

WESTERN = "cp1252"
# Each with the national standard that it extends. Text inside the standard needs no second look.
MULTI_BYTE = {
    "gb18030": "gb2312",
    "cp949": "euc_kr",
    "cp950": "big5",
    "big5hkscs": "big5",
    "cp932": "shift_jis",
    "euc_jp": "euc_jp",
}

# Programs name the standard and send their vendor's superset of it.
_SUPERSETS = {
    "latin_1": WESTERN,
    "iso8859_9": "cp1254",
    "iso8859_11": "cp874",
    "tis_620": "cp874",
    "koi8_r": "koi8_u",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "euc_kr": "cp949",
    "big5": "cp950",
    "shift_jis": "cp932",
    "iso2022_jp": "iso2022_jp_ext",
    "iso2022_jp_1": "iso2022_jp_ext",
}
_UNKNOWN_TO_PYTHON = {
    "cp874": "cp874 windows874 dos874",
    "cp932": "windows31j cswindows31j windows932 shiftjiscp932",
    "cp949": "windows949 ksc56011989 csksc56011987 cseuckr isoir149",
    "cp950": "windows950 cnbig5",
    "gb18030": "windows936 csgb2312 gb231280 cngb gb180302000 gb180302022",
    "euc_jp": "cseucpkdfmtjapanese eucjpms eucjpwin cp51932",
    "iso2022_jp_ext": "cp50220 cp50221 iso2022jpms jis",
    "iso8859_6": "iso88596i iso88596e",
    "iso8859_8": "iso88598i iso88598e logical visual",
    "iso8859_15": "latin0",
    "koi8_u": "koi8u koi8ru koi8 koi",
    "mac_roman": "mac csmacintosh",
    "mac_cyrillic": "macukrainian",
    "utf_8": "unicode11utf8 unicode20utf8 utf8mb4 utf8bom",
    "utf_16": "unicode ucs2 iso10646ucs2",
    "utf_16_be": "unicodefffe",
}
_PUNCTUATION = re.compile(r"[^a-z0-9]")


def _key(label: str) -> str:
    return _PUNCTUATION.sub("", label.lower())


# A closed table: Python's registry also holds transforms such as zlib, and it remembers every
# label that it is ever asked for.
_CODECS = {
    _key(label): _SUPERSETS.get(codec, codec)
    for alias, codec in aliases.items()
    if not codec.endswith("_codec") and codec not in ("rot_13", "mbcs", "ascii")
    for label in (alias, codec)
} | {label: codec for codec, labels in _UNKNOWN_TO_PYTHON.items() for label in labels.split()}


@lru_cache(maxsize=256)
def _look_up(label: str) -> str | None:
    key = _key(label).removeprefix("3d").removeprefix("x")  # 3D is a quoted-printable "="
    codec = _CODECS.get(key) or _CODECS.get(re.sub(r"^(?:windows|win|ansi|ms)(?:cp)?", "cp", key))
    try:
        return codec if codec and codecs.lookup(codec) else None
    except LookupError:
        return None


def codec_for(label: str | None) -> str | None:
    """None for a label that says nothing about bytes above 127, `us-ascii` included."""
    return _look_up(label[:40]) if label else None


def errors_for(codec: str) -> str:
    """The error handler that saves the most of `codec`."""
    return "router.jis" if "jp" in codec else "replace"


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
