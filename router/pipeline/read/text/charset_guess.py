"""Which legacy charset a mail's bytes are in. A label stands unless the bytes contradict it."""

import re

from chardetng_py import detect  # type: ignore[import-untyped]  # no py.typed marker

from router.pipeline.read.text.charset_labels import MULTI_BYTE, WESTERN, codec_for, errors_for

_ASCII = bytes(range(128))
_SAMPLE_BYTES = 300
# It ends in ASCII, or after an even number of bytes, so that it cuts no two-byte character.
_STRETCH = re.compile(
    rb"[\x80-\xff]{1,400}+(?:[\0-\x7f]{1,12}+[\x80-\xff]{1,400}+){0,8}[\0-\x7f]{0,6}"
)
_HIGH_RUN = re.compile(rb"[\x80-\x9f\xa1-\xff]{3,}")
# Letters of Polish, Czech and Turkish, which are symbols or rare letters in Windows-1252.
_EASTERN = re.compile(
    rb"[\x9a\x9e\xf0\xfd\xfe]|(?<=[a-z])[\xa1-\xa3\xa5\xa6\xb1\xb3\xb6\xb9\xbc\xbe\xbf][a-z]"
)
# ISO 8859 has no letters from 0x80 to 0x9F, where these have.
_WINDOWS_TWINS = {"iso8859_2": "cp1250", "iso8859_13": "cp1257", "iso8859_15": WESTERN}
_C1_CONTROL = re.compile(rb"[\x80-\x9f]")


def likeliest_codec(data: bytes, declared: str | None) -> str:
    high = data.translate(None, _ASCII)[:_SAMPLE_BYTES]
    if declared in _WINDOWS_TWINS and _C1_CONTROL.search(high):
        return _WINDOWS_TWINS[declared]
    if len(high) < 2:
        return declared or WESTERN
    sample = _sample(data, data.find(high[0]))
    if declared is None or declared == WESTERN:  # programs write iso-8859-1 on anything
        is_open = (declared is None and len(high) > 3) or _is_not_western(sample)
        return _guess(sample) if is_open else WESTERN
    if _is_garbled(sample, declared):
        return _guess(sample)
    # Chinese, Japanese and Korean charsets share their bytes, so the wrong one fits too.
    if declared in MULTI_BYTE and len(high) >= 24 and (guess := _guess(sample)) in MULTI_BYTE:
        return guess
    return declared


def _sample(data: bytes, start: int) -> bytes:
    """The first stretches that are not ASCII, with the letters around them: detection is slow."""
    sample, end = b"", 0
    for found in _STRETCH.finditer(data, start):
        sample += data[max(found.start() - 6, end) : found.end()]
        end = found.end()
        if len(sample) >= _SAMPLE_BYTES:
            break
    return sample


def _is_not_western(sample: bytes) -> bool:
    """Western words never consist of accented letters alone."""
    in_runs = sum(len(run) for run in _HIGH_RUN.findall(sample) if len(set(run)) > 2)
    return 2 * in_runs > len(sample.translate(None, _ASCII)) or len(_EASTERN.findall(sample)) > 1


def _is_garbled(sample: bytes, codec: str) -> bool:
    """The wrong charset leaves bytes unread or, in Cyrillic, swaps small letters and capitals."""
    letters = re.sub("[\0-\x7f]+", "", sample.decode(codec, errors_for(codec)))
    is_swapped = 2 * sum(map(str.isupper, letters)) > len(letters) >= 8 and not letters.isupper()
    return is_swapped or 8 * letters.count("\ufffd") > max(len(letters), 8)


def _guess(sample: bytes) -> str:
    try:
        guess = codec_for(detect(sample + b" ")) or WESTERN
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException:  # a panic in Rust is no `Exception`
        return WESTERN
    # The detector misses Turkish: ı with ş or ğ, and without the á, í and ó of Icelandic.
    found = set(sample)
    is_turkish = 0xFD in found and found & {0xFE, 0xF0} and not found & {0xE1, 0xED, 0xF3}
    return "cp1254" if is_turkish and guess in (WESTERN, "cp1250") else guess
