"""A file that a user saved, as text."""

import warnings
from pathlib import Path
from typing import NamedTuple

import chardet

from router.errors import RouterError, RouterWarning

# Plain ASCII can look like these, and no editor saves in them.
_SEVEN_BIT = ("utf-7", "hz", "iso-2022-jp", "iso-2022-kr")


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
    """Line ends are left as they are. Warns, by `name`, of a file that is not Unicode."""
    found = chardet.detect(
        data, max_bytes=len(data) + 1, prefer_superset=True, exclude_encodings=_SEVEN_BIT
    )
    encoding = found["encoding"] or "utf-8"
    text = data.decode(encoding, errors="replace")
    is_unicode = text.isascii() or encoding.lower().startswith("utf")
    if not is_unicode:
        advice = f"{name} is not Unicode, and was read as {encoding}; save it as UTF-8"
        warnings.warn(advice, RouterWarning, stacklevel=2)
    return Text(text, is_unicode)
