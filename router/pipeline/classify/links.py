"""A link is read as one word, its site. Its path and query are mostly ids and tracking."""

import numpy as np

from router.kernels.arrays import Bytes
from router.kernels.compiled import called, inlined
from router.kernels.utf8 import after_phrase, phrases

_SCHEMES, _WWW = phrases("https://, http://"), phrases("www.")
# How Safe Links, Proofpoint, Barracuda, Google, Amazon SES and the like hold the real link.
_BEFORE_WRAPPED = phrases("url=, url%3d, ?u=, &u=, ?q=, &q=, ?a=, target=, /__, /")
_LONGEST_BEFORE = len("target=")
_AFTER_SCHEME = "://", "%3a%2f%2f", "%253a%252f%252f", ":%2f%2f", "%3a//", "-3a__"
_WRAPPED_SCHEMES = phrases(", ".join(f"https{it}, http{it}" for it in _AFTER_SCHEME))
_IN_LINK = np.array([0x20 < byte < 0x7F and byte not in b'<>"' for byte in range(256)])
_IN_HOST = np.array([bytes([byte]).isalnum() or byte in b".-" for byte in range(256)])
_OPENS_PATH = np.array([byte in b"/?#:" for byte in range(256)])
_DOT, _H = b".h"


@called
def site_of_link(data: Bytes, at: int) -> tuple[int, int, int]:
    """Where the site of a link at `at` starts and stops, and where the link ends.

    The site is empty if there is no link. A line feed follows every field, and stops each loop.
    """
    start, stop = _host(data, after_phrase(data, at, _SCHEMES))
    if start == at:
        return at, at, at
    end = stop
    if _OPENS_PATH[data[stop]]:
        while _IN_LINK[data[end]]:
            if data[end] | 0x20 == _H:
                host = after_phrase(data, end, _WRAPPED_SCHEMES)
                if host > end and _IN_HOST[data[host]] and _is_wrapped(data, end):
                    start, stop = _host(data, host)
            end += 1
    return start, stop, end


@inlined
def _is_wrapped(data: Bytes, at: int) -> bool:
    """Whether one of `_BEFORE_WRAPPED` ends at `at`."""
    for start in range(max(at - _LONGEST_BEFORE, 0), at):
        if after_phrase(data, start, _BEFORE_WRAPPED) == at:
            return True
    return False


@inlined
def _host(data: Bytes, at: int) -> tuple[int, int]:
    """Without `www.`, and without the full stop of a sentence."""
    start = stop = after_phrase(data, at, _WWW)
    while _IN_HOST[data[stop]]:
        stop += 1
    while stop > start and data[stop - 1] == _DOT:
        stop -= 1
    return start, stop
