"""Polled feeds as a source: which to poll, and how."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, Field, model_validator

from router.config import endpoints, settings
from router.config.mistakes import Mistake
from router.config.section import OneOrMore, Section
from router.connectors.base import Source
from router.connectors.connector import Connector, OpenState
from router.errors import RouterError

_SECRET_PARAMETER = re.compile(
    r"(?i)((?:^|&)[^=&]*(?:token|key|auth|secret|pass(?:word)?|sig(?:nature)?)=)[^&]*"
)
_ANNOUNCES_SECRET = re.compile(r"(?i)(?:private|secret|token|(?:api)?_?key|auth)s?")
_NAMES_SECRET = re.compile(r"(?i)secret|token|password")
_WORD = re.compile(r"[A-Za-z]{0,4}[0-9]{0,2}|[0-9]{1,4}|[A-Z]?[a-z]{2,15}|(?:[A-Z][a-z]{2,15})+")
_HIDDEN = re.compile(r"-[0-9a-f]{6}")

_SCHEME = re.compile(r"\s*[A-Za-z][\w+.-]+:")
_FEED_SCHEME = re.compile(r"(?i)^feed:(?://(?!https?:)|/*(?=(h)))")


def shown(address: str) -> str:
    """For logs, metrics, items and models: with no user or password, and nothing like a token."""
    parts = urlsplit(address)
    path = "/".join(
        _unless_secret(segment, is_announced=bool(_ANNOUNCES_SECRET.fullmatch(before)))
        for before, segment in pairwise(["", *parts.path.split("/")])
    )
    query = _SECRET_PARAMETER.sub(r"\1-", parts.query)
    query = re.sub(r"[^&=]+(?=&|$)", lambda value: _unless_secret(value[0]), query)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], path=path, query=query).geturl()


def _unless_secret(text: str, *, is_announced: bool = False) -> str:
    """A token looks like any id, so anything but a few plain words is replaced by a digest."""
    words = re.split(r"[-_.,+~@ ]", unquote(text))
    is_word = [_WORD.fullmatch(it) or (it.isalpha() and not it.isascii()) for it in words]
    has_codes = sum(not (it.isalpha() and it[1:].islower()) for it in words if it) > 3
    is_plain = all(is_word) and not (has_codes or is_announced or _NAMES_SECRET.search(text))
    if is_plain or not text or _HIDDEN.fullmatch(text):
        return text
    return f"-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:6]}"


def state_key(address: str) -> str:
    """It outlives a change of password. Tokens count, since one may be all that names a feed."""
    without_password = re.sub(r"^(https?://[^/?:@]*):[^/?]*@", r"\1@", address)
    return hashlib.sha256(without_password.encode(errors="replace")).hexdigest()[:32]


def web_address(written: str) -> str:
    """Raises ValueError, without quoting what may hold a password."""
    # Browsers and podcast programs hand out feed://host/path and feed:https://host/path.
    address = _FEED_SCHEME.sub(lambda prefix: "" if prefix[1] else "http://", written.strip())
    try:
        parts = urlsplit(address)
        is_sound = parts.hostname and parts.port != 0 and not re.search(r"\s", parts.netloc)
    except ValueError:
        raise ValueError("has a malformed host or port") from None
    if parts.scheme not in ("http", "https"):
        raise ValueError("must start with http:// or https://")
    if not is_sound or re.search(r"\s+https?://", address):
        raise ValueError("must be one address, such as https://example.com/feed.xml")
    return parts._replace(fragment="").geturl()


class Feeds(Section):
    addresses: Annotated[tuple[Annotated[str, AfterValidator(web_address)], ...], OneOrMore] = ()
    opml_file: Path | None = None
    interval_seconds: Annotated[float, Field(gt=0)] = 900
    timeout_seconds: Annotated[float, Field(gt=0)] = 30
    max_bytes: Annotated[int, Field(ge=1)] = 20 << 20  # after decompression
    max_waiting_bytes: Annotated[int, Field(ge=1)] = 256 << 20  # that the output does not have yet
    per_host: Annotated[int, Field(ge=1)] = 2
    collapse: bool = False

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: object) -> object:
        match value:
            case str(path) | [str(path)] if _is_file_name(path, alone=isinstance(value, str)):
                return {"opml_file": path}
            case str() | list() | tuple():
                return {"addresses": value}
            case Path():
                return {"opml_file": value}
        return value

    @model_validator(mode="after")
    def _names_a_feed(self) -> Self:
        if not (self.addresses or self.opml_file):
            raise ValueError("needs addresses, or an opml_file")
        return self


def _is_file_name(text: str, *, alone: bool) -> bool:
    """In a list, example.com/feed.xml is more likely an address that lacks its scheme."""
    is_plain = bool(text.strip()) and not _SCHEME.match(text)
    return is_plain and (alone or text.lower().endswith(".opml"))


class Input(endpoints.Input):
    feeds: Feeds | None = None


class Settings(settings.Settings):
    input: Input = Field(default_factory=Input)


class FeedsConnector(Connector[Settings]):
    schema = Settings
    source_keys = ("feeds",)

    def open_source(self, state: OpenState, *, once: bool) -> Source:
        from router.connectors.feeds.source import FeedSource

        return FeedSource(self.settings, state(), once=once)

    def as_data(self, *, with_filed: bool) -> list[str]:
        feeds = self.settings.input.feeds
        assert feeds is not None
        return [*feeds.addresses, *([str(feeds.opml_file)] if feeds.opml_file else [])]

    def mistakes(self, destinations: Sequence[str]) -> Iterator[Mistake]:
        if self.settings.input.feeds is None:
            return
        from router.connectors.feeds.source import listed_addresses

        try:
            listed_addresses(self.settings.input.feeds)
        except RouterError as error:
            yield Mistake(("input", "feeds"), str(error))


CONNECTOR = FeedsConnector
