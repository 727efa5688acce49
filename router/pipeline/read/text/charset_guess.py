"""Which legacy charset some bytes are in. A label stands unless the bytes speak against it."""

import re
from operator import ne

from chardetng_py import detect  # type: ignore[import-untyped]  # no py.typed marker

from router.pipeline.read.text.charset_labels import MULTI_BYTE, WESTERN, codec_for, errors_for

_ASCII = bytes(range(128))
_SAMPLE_BYTES = 400
_AMPLE = 40  # letters, from which the detector is surer than a label
_DETECTABLE = ("cp1251", "koi8_u", "cp866", "iso8859_5", "cp1253", "iso8859_7", "cp1256")
# ISO 8859 has no letters from 0x80 to 0x9F, where these have.
_WINDOWS_TWINS = {"iso8859_2": "cp1250", "iso8859_13": "cp1257", "iso8859_15": WESTERN}
_C1_CONTROL = re.compile(rb"[\x80-\x9f]")
_SELDOM_WESTERN = re.compile(rb"[\x9a\x9e\xf0\xfd\xfe]")  # but common in Turkish and Czech
_SEARCHED = 2**16
_HIGH_AS_ONE = bytes(byte >> 7 for byte in range(256))
_HIGH_RUN = re.compile(rb"[\x80-\x9f\xa1-\xff]{3,}")
_SYMBOL_IN_WORD = re.compile(rb"[a-z][\xa1-\xa3\xa5\xa6\xb1\xb3\xb6\xb9\xbc\xbe\xbf][a-z]")


def likeliest_codec(data: bytes, declared: str | None) -> str:
    sample = _sample(data)
    if declared is None:
        return _guess(sample) if _foreign(sample) or len(_high(sample)) > 3 else WESTERN
    if declared in _WINDOWS_TWINS and _C1_CONTROL.search(sample):
        declared = _WINDOWS_TWINS[declared]
    return _second_opinion(sample, declared) if _doubtful(sample, declared) else declared


def fits(data: bytes, codec: str) -> bool:
    try:
        data.decode(codec)
    except UnicodeError:
        return False
    return True


def _high(data: bytes) -> bytes:
    return data.translate(None, _ASCII)


def _sample(data: bytes) -> bytes:
    """The first stretches that are not ASCII, with the letters around them."""
    if len(data) <= _SAMPLE_BYTES:
        return data
    marks = data[:_SEARCHED].translate(_HIGH_AS_ONE)
    if 1 not in marks:
        marks = data.translate(_HIGH_AS_ONE)
    sample, end = b"", 0
    while len(sample) < _SAMPLE_BYTES and (start := marks.find(1, end)) >= 0:
        before = data[max(start - 6, end) : start]
        end = marks.find(bytes(6), start, start + _SAMPLE_BYTES) + 6
        if end < 6:
            # Cut no character: stop whole pairs after the last ASCII byte.
            end = min(start + _SAMPLE_BYTES, len(marks))
            end -= (end - max(marks.rfind(0, start, end) + 1, start)) % 2
            return sample + before + data[start:end]
        sample += before + data[start:end] + b" "
    return sample


def _foreign(sample: bytes) -> bool:
    """Western words never consist of accented letters alone, nor have ³ or ¹ inside."""
    high = len(_high(sample))
    if high < 2:
        return False
    in_runs = sum(len(run) for run in _HIGH_RUN.findall(sample) if len(set(run)) > 2)
    return 2 * in_runs > high or len(_SYMBOL_IN_WORD.findall(sample)) > 1


def _doubtful(sample: bytes, codec: str) -> bool:
    if codec == WESTERN:
        seldom = len(_SELDOM_WESTERN.findall(sample))
        return _foreign(sample) or (seldom >= 2 and len(_high(sample)) >= 6)
    if not fits(sample, MULTI_BYTE.get(codec, codec)):
        return True
    letters = [char for char in sample.decode(codec, "ignore") if char > "\x7f"]
    if codec in MULTI_BYTE:
        return len(letters) >= 12  # these share their byte ranges, so fitting proves little
    if codec in _DETECTABLE and len(letters) >= _AMPLE:
        return True
    # One Cyrillic charset read as another comes out in capitals, or in box-drawing signs.
    odd = sum(char.isupper() or not char.isalpha() for char in letters)
    return len(letters) >= 8 and 2 * odd > len(letters)


def _second_opinion(sample: bytes, declared: str) -> str:
    guess, high = _guess(sample), len(_high(sample))
    if declared == WESTERN:
        return guess
    stated = sample.decode(declared, errors_for(declared))
    lost = stated.count("\ufffd")
    if declared in MULTI_BYTE:
        # A few bad bytes make the detector rule out the right charset.
        return guess if lost * 8 > high or (guess in MULTI_BYTE and high >= 24) else declared
    if guess in MULTI_BYTE:
        return guess if high >= 16 else declared
    if not lost and re.sub("[\0-\x7f]", "", stated).isupper():
        return declared  # shouting: under the wrong charset, a sentence's capitals would turn small
    guessed = sample.decode(guess, "replace")
    if declared in _DETECTABLE and high >= _AMPLE and not lost:
        return guess if 2 * sum(map(ne, stated, guessed)) > high else declared
    return guess if sum(map(str.islower, guessed)) > sum(map(str.islower, stated)) else declared


def _guess(sample: bytes) -> str:
    try:
        guess = codec_for(detect(sample + b" ")) or WESTERN
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException:  # a panic in Rust is no `Exception`
        return WESTERN
    return "cp1254" if guess in (WESTERN, "cp1250") and _is_turkish(set(sample)) else guess


def _is_turkish(found: set[int]) -> bool:
    """The detector misses it. ı with ş or ğ could be Icelandic, but that has á, í and ó too."""
    return 0xFD in found and not found.isdisjoint(b"\xfe\xf0") and found.isdisjoint(b"\xe1\xed\xf3")
