"""Which legacy charset some bytes are in. A label stands unless the bytes speak against it."""

import re

from chardetng_py import detect

from router.read.charset_labels import MULTI_BYTE, WESTERN, codec_for

_ASCII = bytes(range(128))
_SAMPLE_BYTES = 400
_HIGH_STRETCH = re.compile(rb"[\x80-\xff](?:[^\x80-\xff]{0,12}[\x80-\xff]){0,200}")
_HIGH_RUN = re.compile(rb"[\x80-\x9f\xa1-\xff]{3,}")
_SYMBOL_IN_WORD = re.compile(rb"[a-z][\xa1-\xa3\xa5\xa6\xb1\xb3\xb6\xb9\xbc\xbe\xbf][a-z]")


def likeliest_codec(data: bytes, declared: str | None) -> str:
    sample = _sample(data)
    if declared is None:
        return _guess(sample) if _foreign(sample) or len(_high(sample)) > 3 else WESTERN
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
    sample = b""
    for found in _HIGH_STRETCH.finditer(data):
        start, end = found.span()
        if _high(data[end : end + 13]) and end - start > 200:
            # Stop where no character is cut: after an ASCII byte, or else after whole pairs.
            cut = re.match(rb"(?s).*[\0-\x7f]", found[0])
            whole = cut.end() if cut else 0
            end -= (end - start - whole) % 2
            return sample + data[max(start - 6, 0) : end]
        sample += data[max(start - 6, 0) : end + 6] + b" "
        if len(sample) > _SAMPLE_BYTES:
            break
    return sample


def _foreign(sample: bytes) -> bool:
    """Western words never consist of accented letters alone, nor have ³ or ¹ inside."""
    in_runs = sum(len(run) for run in _HIGH_RUN.findall(sample) if len(set(run)) > 2)
    return 2 * in_runs > len(_high(sample)) or len(_SYMBOL_IN_WORD.findall(sample)) > 1


def _doubtful(sample: bytes, codec: str) -> bool:
    if codec == WESTERN:
        return _foreign(sample)
    if not fits(sample, MULTI_BYTE.get(codec, codec)):
        return True
    letters = [char for char in sample.decode(codec, "ignore") if char > "\x7f"]
    if codec in MULTI_BYTE:
        return len(letters) >= 12  # these share their byte ranges, so fitting proves little
    # One Cyrillic charset read as another comes out in capitals, or in box-drawing signs.
    return len(letters) >= 8 and 2 * sum(c.isupper() or not c.isalpha() for c in letters) > len(
        letters
    )


def _second_opinion(sample: bytes, declared: str) -> str:
    guess = _guess(sample)
    if declared == WESTERN:
        return guess
    stated, guessed = sample.decode(declared, "replace"), sample.decode(guess, "replace")
    if declared in MULTI_BYTE:
        # A few bad bytes make the detector rule out the right charset.
        lost = stated.count("\ufffd")
        return guess if guess in MULTI_BYTE or lost * 8 > len(_high(sample)) else declared
    if guess in MULTI_BYTE:
        return guess if len(_high(sample)) >= 16 else declared
    if stated.isupper() and stated.count("\ufffd") == 0:
        return declared  # shouting: under the wrong charset, the capitals would turn small
    return guess if sum(map(str.islower, guessed)) > sum(map(str.islower, stated)) else declared


def _guess(sample: bytes) -> str:
    return codec_for(detect(sample + b" ")) or WESTERN
