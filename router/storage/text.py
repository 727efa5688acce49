"""Bytes to text, for messages and for the files that users save.

turbohtml has Firefox's detector and the web's decoders, and ftfy mends text encoded twice.
"""

import re
import warnings
from codecs import BOM_UTF8
from encodings.aliases import aliases
from functools import lru_cache
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from router.errors import RouterError, RouterWarning

UTF8, WESTERN = "whatwg-utf-8", "whatwg-windows-1252"
_JIS = "whatwg-iso-2022-jp"
_NOT_CHARSETS = ("rot_13", "mbcs", "cp037", "cp500")
_SEVEN_BIT = ("utf_7", "hz", "iso2022_kr")
# A byte-order mark, or the small upper bytes of Latin, Greek, Cyrillic, Hebrew and Arabic.
_WIDE = re.compile(
    rb"(?P<utf_32>\xff\xfe\0\0|\0\0\xfe\xff)|(?P<utf_16>\xff\xfe|\xfe\xff)"
    rb"|(?P<utf_16_le>(?:[^\0][\0-\6]){4})|(?P<utf_16_be>(?:[\0-\6][^\0]){4})"
)
_ASCII = bytes(range(128))
_FEWEST_TO_GUESS_FROM = 4  # different bytes above ASCII; a lone £ would pass for a Polish Ł
_SAMPLE_LINES = 50
# Signs of mojibake in UTF-8, which spare most text the cost of ftfy.
_FOLLOWER = rb"(?:\xc2.|[\xc5\xc6\xcb].|\xe2[\x80\x82\x84].)"
_ENCODED_TWICE = re.compile(rb"\xc3(?:[\x82-\x9f]|[\xa0-\xb4]%s)%s" % (_FOLLOWER, _FOLLOWER))
_C1_CONTROL = re.compile(rb"\xc2[\x80-\x9f]")
_WIDE_RUN = re.compile("[^\0-\x7f][^\0-\x7f]{0,599}")
_MAX_FIXED_RUNS = 20_000
_SURROGATE = re.compile("[\ud800-\udfff]")


class Text(NamedTuple):
    text: str
    is_unicode: bool  # otherwise its letters outside ASCII rest on a guess


def read_text(path: Path, what: str) -> Text:
    """`what` names the file in an error, such as "the configuration"."""
    try:
        return decode_text(path.read_bytes(), str(path))
    except OSError as error:
        raise RouterError(f"cannot read {what} {path}: {error.strerror}") from None


def decode_text(data: bytes, name: str) -> Text:
    """A user's file, with its line ends as they are. Warns, by `name`, if it is not Unicode."""
    text, codec = _decoded(data, None)
    is_unicode = "utf" in codec and ("\ufffd" not in text or "\ufffd".encode() in data)
    if not is_unicode:
        charset = codec.removeprefix("whatwg-")
        advice = f"{name} is not Unicode, and was read as {charset}; save it as UTF-8"
        warnings.warn(advice, RouterWarning, stacklevel=2)
    return Text(text, is_unicode)


def decode(data: bytes, label: str | None = None) -> str:
    """A message's text. Its charset's label may be missing or wrong. Never raises."""
    codec = codec_for(label)
    if codec in (None, UTF8, WESTERN) and data.isascii() and 0 not in data and 0x1B not in data:
        return data.decode("ascii")
    return fix_mojibake(_decoded(data, codec)[0])


def charset_of(data: bytes, label: str | None) -> str:
    """The label that `decode` settles on."""
    return _decoded(data, codec_for(label))[1].removeprefix("whatwg-")


def _decoded(data: bytes, labelled: str | None) -> tuple[str, str]:
    """The text and its codec: Unicode if the bytes fit that, or else the label's, or a guess."""
    if wide := wide_codec(data):
        return data.decode(wide, "replace"), wide
    if data.isascii() and labelled in _SEVEN_BIT:
        return without_surrogates(data.decode(labelled, "replace")), labelled
    if labelled and "utf-16" in labelled and 0 in data:
        return data.decode(labelled), labelled
    text = data.removeprefix(BOM_UTF8).decode(errors="replace")
    is_jis = data.isascii() and b"\x1b$" in data
    # If each byte became a character, none above ASCII was UTF-8.
    if not is_jis and (len(text) < len(data) or data.isascii()) and _is_sound(text, data):
        return text, UTF8
    from turbohtml.detect import Detection, detect  # slow to import; it brings the web's codecs

    if is_jis:
        return data.decode(_JIS), _JIS
    is_default = labelled == WESTERN or "utf" in (labelled or "")  # written on anything
    if labelled and not is_default and _is_sound(text := data.decode(labelled, "replace"), data):
        return text, labelled
    if len(set(data.translate(None, _ASCII))) < _FEWEST_TO_GUESS_FROM:
        return data.decode(WESTERN), WESTERN
    # Detection is slow, so it gets the first lines that are not ASCII.
    sample = b"".join(islice((it for it in BytesIO(data) if not it.isascii()), _SAMPLE_LINES))
    sample = sample.replace(b"<", b" ")  # or it would believe a <meta> tag, which is a label too
    guess = detect(sample, Detection(tld="fr") if labelled == WESTERN else None).codec or WESTERN
    return data.decode(guess), guess


def _is_sound(text: str, data: bytes) -> bool:
    """Some damage passes: a text may be cut short, or have a footer in another charset."""
    if "\ufffd" not in text:
        return True
    damaged = text.count("\ufffd") - data.count("\ufffd".encode())
    return 3 * damaged <= len(text) - len(text.encode("ascii", "ignore"))


def wide_codec(data: bytes) -> str | None:
    """UTF-16 or UTF-32, if the first bytes say so."""
    found = _WIDE.match(data)
    return found.lastgroup if found else None


def codec_for(label: str | None) -> str | None:
    """The web reads a label as the superset that programs send. Python knows some more labels."""
    return _look_up(label[:40]) if label else None


@lru_cache(maxsize=256)
def _look_up(label: str) -> str | None:
    import turbohtml.detect  # as in `_decoded`

    label = label.lower().strip("\"' ").removeprefix("3d")  # 3D is a quoted-printable "="
    # Not `codecs.lookup`, which also knows zlib and remembers every name that it is asked for.
    key = re.sub(r"\W", "_", label)
    python = aliases.get(key, key)
    if python == "ascii":  # the web would take it for Windows-1252
        return None
    if python.startswith("iso2022_jp"):  # Python's own variants raise on some escapes
        return _JIS
    for name in label, python, python.replace("_", "-"):
        try:
            web = turbohtml.parse(b"", encoding=name).encoding
        except (LookupError, ValueError):
            continue
        if web and web not in ("replacement", "x-user-defined"):
            return f"whatwg-{web.lower()}"
    is_charset = python in aliases.values() and not python.endswith(("_codec", *_NOT_CHARSETS))
    return python if is_charset else None


def fix_mojibake(text: str) -> str:
    """Repairs text that some program read in the wrong charset, as in "cafÃ©"."""
    if text.isascii():
        return text
    data = text.encode(errors="replace")
    is_twice = 0xC3 in data and _ENCODED_TWICE.search(data)  # one byte is quick to find
    if not (is_twice or (0xC2 in data and _C1_CONTROL.search(data))):
        return text
    return _WIDE_RUN.sub(_fixed_run, text, _MAX_FIXED_RUNS)


def _fixed_run(run: re.Match[str]) -> str:
    """ftfy is slow, so it sees only the run and the character on each side."""
    text, (start, end) = run.string, run.span()
    before, after = text[max(start - 1, 0) : start], text[end : end + 1]
    return _fixed(before + run[0] + after).removeprefix(before).removesuffix(after)


@lru_cache(maxsize=1024)
def _fixed(text: str) -> str:
    from ftfy import fix_encoding  # slow to import, and seldom needed

    return without_surrogates(fix_encoding(text))


def encode(text: str) -> bytes:
    """UTF-8, giving back the original bytes where `text` was read with `surrogateescape`."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return without_surrogates(text).encode()


def without_surrogates(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def text_of(data: bytes, name: str = "a record") -> str:
    """A table or a file of records, with every line ending in a line feed."""
    return _with_line_feeds(decode_text(data, name).text)


def needs_recoding(start: bytes) -> bool:
    """Whether a file that starts so cannot be cut into lines at each line feed byte."""
    return wide_codec(start) is not None or b"\r" in start.partition(b"\n")[0].rstrip(b"\r")


def recoded(data: bytes) -> bytes:
    """Bytes that can be cut at each line feed. An 8-bit charset is kept: mails name their own."""
    if wide_codec(data):
        return _with_line_feeds(decode(data)).encode(errors="replace")
    data = data.removeprefix(BOM_UTF8)
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if needs_recoding(data) else data


def _with_line_feeds(text: str) -> str:
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
