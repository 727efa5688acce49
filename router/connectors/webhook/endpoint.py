"""Posting to one URL: which answers are final, and how long to wait after the others."""

import asyncio
import os
import time
from datetime import UTC
from email.utils import parsedate_to_datetime
from http import HTTPStatus

import aiohttp

from router.connectors.backoff import Backoff
from router.connectors.webhook.requests import request_headers
from router.errors import TransientError

_TRY_AGAIN = HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_EARLY, HTTPStatus.TOO_MANY_REQUESTS
_ATTEMPTS = 5  # in a row, after which the daemon hears of the failure and does the waiting
_LONGEST_PAUSE_SECONDS = 60.0  # it does the waiting for a longer Retry-After too
_LONGEST_RETRY_AFTER_SECONDS = 3600.0


class Endpoint:
    """No error quotes the URL, which may be a secret."""

    def __init__(self, session: aiohttp.ClientSession, url: str, signing_key: bytes | None) -> None:
        self._session, self._url, self._signing_key = session, url, signing_key
        self._not_before = 0.0

    async def post(self, key: str, body: bytes) -> int:
        """Return a status that is final: a success, or a refusal that no retry would change.

        Raises TransientError if there is none yet.
        """
        backoff, cause = Backoff(), ""
        for _ in range(_ATTEMPTS):
            await self._wait_for_turn()
            try:
                status, retry_after = await self._attempt(key, body)
            except (aiohttp.ClientError, OSError) as error:
                cause, retry_after = _described(error), 0.0
            else:
                if status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in _TRY_AGAIN:
                    return status
                cause = f"it answers {status}"
            pause = max(retry_after, backoff.failed())
            self._not_before = max(self._not_before, time.monotonic() + pause)
        raise TransientError(cause)

    async def _wait_for_turn(self) -> None:
        while (left := self._not_before - time.monotonic()) > 0:
            if left > _LONGEST_PAUSE_SECONDS:
                raise TransientError(f"it asks to be left alone for {left:.0f} s more")
            await asyncio.sleep(left)

    async def _attempt(self, key: str, body: bytes) -> tuple[int, float]:
        headers = request_headers(key, body, self._signing_key, int(time.time()))
        # A redirect would carry the message and the credentials to an address that nobody chose.
        async with self._session.post(
            self._url, data=body, headers=headers, allow_redirects=False
        ) as response:
            return response.status, retry_after(response.headers.get("Retry-After", ""))


def retry_after(header: str) -> float:
    """In seconds. The header gives those or a date; anything else counts as absent."""
    try:
        seconds = float(header)
    except ValueError:
        try:
            date = parsedate_to_datetime(header)
            seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
        except (ValueError, OverflowError):
            return 0.0
    return min(seconds, _LONGEST_RETRY_AFTER_SECONDS) if seconds > 0 else 0.0


def _described(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "it does not answer in time"
    if isinstance(error, aiohttp.ClientSSLError):
        return "its certificate or TLS settings cannot be trusted"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "its host cannot be found"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return f"the request ended in {type(error).__name__}"
