"""A link is read as one word, its site. Its path and query are mostly ids and tracking."""

import numpy as np

from router.kernels.arrays import Bytes
from router.kernels.compiled import called, inlined


def _spellings(*texts: bytes) -> Bytes:
    """Each ends with a zero byte."""
    return np.array(list(b"\0".join(texts) + b"\0"), np.uint8)


_SCHEMES = _spellings(b"https://", b"http://")
_WWW = _spellings(b"www.")
# How Safe Links, Proofpoint, Barracuda, Google, Amazon SES and the like hold the real link.
_BEFORE_WRAPPED = _spellings(
    *(b"url=", b"url%3d", b"?u=", b"&u=", b"?q=", b"&q=", b"?a=", b"target=", b"/__", b"/")
)
_LONGEST_BEFORE = len("target=")
_WRAPPED_SCHEMES = _spellings(
    *(
        scheme + sign
        for scheme in (b"https", b"http")
        for sign in (b"://", b"%3a%2f%2f", b"%253a%252f%252f", b":%2f%2f", b"%3a//", b"-3a__")
    )
)
_LOWER = np.array(list(bytes(range(256)).lower()), np.uint8)
_IN_LINK = np.array([0x20 < byte < 0x7F and byte not in b'<>"' for byte in range(256)])
_IN_HOST = np.array([bytes([byte]).isalnum() or byte in b".-" for byte in range(256)])
_OPENS_PATH = np.array([byte in b"/?#:" for byte in range(256)])
_DOT, _H = b".h"


@called
def site_of_link(data: Bytes, at: int) -> tuple[int, int, int]:
    """Where the site of a link at `at` starts and stops, and where the link ends.

    The site is empty if there is no link. A line feed follows every field, and stops each loop.
    """
    start, stop = _host(data, _after(data, at, _SCHEMES))
    if start == at:
        return at, at, at
    end = stop
    if _OPENS_PATH[data[stop]]:
        while _IN_LINK[data[end]]:
            if _LOWER[data[end]] == _H:
                host = _after(data, end, _WRAPPED_SCHEMES)
                if host > end and _IN_HOST[data[host]] and _is_wrapped(data, end):
                    start, stop = _host(data, host)
            end += 1
    return start, stop, end


@inlined
def _is_wrapped(data: Bytes, at: int) -> bool:
    """Whether one of `_BEFORE_WRAPPED` ends at `at`."""
    for start in range(max(at - _LONGEST_BEFORE, 0), at):
        if _after(data, start, _BEFORE_WRAPPED) == at:
            return True
    return False


@inlined
def _host(data: Bytes, at: int) -> tuple[int, int]:
    """Without `www.`, and without the full stop of a sentence."""
    start = stop = _after(data, at, _WWW)
    while _IN_HOST[data[stop]]:
        stop += 1
    while stop > start and data[stop - 1] == _DOT:
        stop -= 1
    return start, stop


@called
def _after(data: Bytes, at: int, spellings: Bytes) -> int:
    """The position after the first of `spellings` that stands at `at`. If none does, `at`."""
    size, matches = 0, True
    for byte in spellings:
        if byte:
            matches = matches and _LOWER[data[at + size]] == byte
            size += 1
        elif matches:
            return at + size
        else:
            size, matches = 0, True
    return at
