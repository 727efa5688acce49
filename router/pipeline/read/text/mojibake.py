"""Repairs UTF-8 that some program took for Windows-1252 or Latin-1, as in "cafÃ©"."""

import re

# Windows-1252 has letters and punctuation where Latin-1 has control characters.
_AS_WINDOWS = {
    byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(0x80, 0xA0)
}
_AS_LATIN_1 = {ord(character): byte for byte, character in _AS_WINDOWS.items()}
_CONTINUATION = f"[\x80-\xbf{''.join(_AS_WINDOWS.values())}]"
_POSSIBLE = re.compile(f"[\xc2-\xf4]{_CONTINUATION}")
_CERTAIN = re.compile(f"Ã{_CONTINUATION}|â[€\x80]{_CONTINUATION}")
_C1_CONTROL = re.compile("[\x80-\x9f]")


def undoubled(text: str) -> str:
    """In text that is partly right, only the sequences that no language has are repaired."""
    if text.isascii() or not _POSSIBLE.search(text):
        return text
    try:
        return _as_utf8(text)
    except UnicodeError:
        return _CERTAIN.sub(lambda found: _as_utf8(found[0]), text)


def repaired(text: str) -> str:
    """For XML, where `&#156;` is a control character, though its writer meant Windows' œ."""
    if text.isascii():
        return text
    text = undoubled(text)
    return text.translate(_AS_WINDOWS) if _C1_CONTROL.search(text) else text


def _as_utf8(text: str) -> str:
    return text.translate(_AS_LATIN_1).encode("latin-1").decode()
