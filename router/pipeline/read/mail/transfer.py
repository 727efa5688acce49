"""Undoes a part's Content-Transfer-Encoding, saving what it can of a damaged one."""

import binascii
import re

_ALPHABET = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_FOREIGN = bytes(set(range(256)) - set(_ALPHABET + b"="))
_FOREIGN_AS_ZERO = bytes.maketrans(_FOREIGN, b"A" * len(_FOREIGN))
URL_SAFE = bytes.maketrans(b"-_", b"+/")
_PADDED_BREAK = re.compile(rb"=[ \t]+(?=\r?\n)")
_DAMAGED_ESCAPE = re.compile(rb"=[= \t]")
_UUENCODED = re.compile(rb"^begin [0-7]{3,4} .*\n((?:[ -`]*\r?\n)*)", re.MULTILINE)


def transfer_decoded(data: bytes, encoding: bytes) -> bytes:
    name = encoding.decode("latin-1").lower()
    if "quoted" in name:
        return _quoted_printable(data)
    if "64" in name:
        return _base64(data)
    return _uudecoded(data) if "uue" in name else data


def loose_base64(data: bytes) -> bytes:
    """Skips foreign characters, and takes padding that is missing or comes midway."""
    chunks = data.translate(None, _FOREIGN).split(b"=")
    return b"".join(
        binascii.a2b_base64((chunk[:-1] if len(chunk) % 4 == 1 else chunk) + b"==")
        for chunk in chunks
        if chunk
    )


def _quoted_printable(data: bytes) -> bytes:
    if _DAMAGED_ESCAPE.search(data):
        # binascii would keep a soft break with spaces after it, and read "==" as one sign.
        data = re.sub(rb"=(?==)", b"=3D", _PADDED_BREAK.sub(b"=", data))
    return binascii.a2b_qp(data)


def _base64(data: bytes) -> bytes:
    # A word after a blank line is a footer, even if it could pass for base64.
    packed = data.strip().replace(b"\r", b"")
    if b"\n\n" not in packed:
        try:
            return binascii.a2b_base64(packed.replace(b"\n", b""), strict_mode=True)
        except binascii.Error:
            pass
    return _repaired_base64(data)


def _repaired_base64(data: bytes) -> bytes:
    """Decodes the stretches that are base64, and keeps the lines around them as they are."""
    pieces: list[bytes] = []
    stretch: list[bytes] = []
    after_gap = False
    for line in map(bytes.strip, data.splitlines()):
        if not line:
            after_gap = True
            continue
        continues = bool(stretch) and not stretch[-1].endswith(b"=")
        midway = continues and not after_gap and len(stretch[-1]) >= len(stretch[0])
        if _is_base64(line, expected=midway or not (pieces or stretch)) or (
            continues and len(line) % 4 == 0 and _is_base64(line, True) and _is_utf8(line)
        ):
            stretch.append(line)
        else:
            pieces += [_stretch(stretch), b"\n", line, b"\n"]
            stretch = []
        after_gap = False
    return b"".join([*pieces, _stretch(stretch)])


def _is_base64(line: bytes, expected: bool) -> bool:
    foreign = len(line) - len(line.translate(None, _FOREIGN))
    if line.islower() and len(line) > 8:
        return False  # an address or a rule: base64 has capitals
    if len(line) < 24:
        whole = (len(line) - foreign) % 4 == 0 and line.endswith(b"=")
        return (expected or whole) if foreign == 0 else expected and whole and b" " not in line
    capitals = len(line) - len(line.translate(None, _ALPHABET[:26]))
    return foreign == 0 or (foreign * 8 <= len(line) and 0.2 < capitals / len(line) < 0.7)


def _is_utf8(line: bytes) -> bool:
    return "\ufffd" not in loose_base64(line).decode(errors="replace")


def _stretch(lines: list[bytes]) -> bytes:
    """Lines of whole groups are decoded one by one, so that damage stays on its own line."""
    text = b"".join(lines)
    if (b"-" in text or b"_" in text) and not (b"+" in text or b"/" in text):
        lines = [line.translate(URL_SAFE) if len(line) % 4 == 0 else line for line in lines]
    whole_lines = sum(len(line.translate(None, _FOREIGN)) % 4 == 0 for line in lines[:-1])
    is_one_cut_line = len(lines) == 2 and len(lines[0]) % 4 and len(text) % 4 == 0
    if 2 * whole_lines < len(lines) - 2 or is_one_cut_line:
        return loose_base64(b"".join(lines))
    return b"".join(map(_line, lines))


def _line(line: bytes) -> bytes:
    overwritten = len(line) % 4 == 0 and len(line.translate(None, _FOREIGN)) % 4 != 0
    return loose_base64(line.translate(_FOREIGN_AS_ZERO) if overwritten else line)


def _uudecoded(data: bytes) -> bytes:
    if not (found := _UUENCODED.search(data)):
        return data
    lines = filter(None, found[1].splitlines())
    # Some encoders add characters past the length that the line's first one states.
    return b"".join(binascii.a2b_uu(line[: (((line[0] - 32) & 63) * 4 + 5) // 3]) for line in lines)
