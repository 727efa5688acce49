"""How to reach a schema registry that speaks Confluent's API."""

from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from router.config.section import Section
from router.config.security import Command, HttpHeaders, Tls

_PASSWORDS = "password", "password_file"
_TOKENS = "token", "token_file", "token_command"
_CREDENTIALS = "username", *_PASSWORDS, *_TOKENS
_COMPLETE = *({"username", key} for key in _PASSWORDS), *({key} for key in _TOKENS)


class SchemaRegistry(Section):
    url: str  # or several, with commas between them
    username: str | None = None
    password: SecretStr | None = None
    password_file: Path | None = None
    token: SecretStr | None = None
    token_file: Path | None = None
    token_command: Command | None = None
    headers: HttpHeaders = Field(default_factory=dict)
    tls: Tls = Tls()
    timeout_ms: Annotated[int, Field(ge=100, le=120_000)] = 10_000

    @property
    def urls(self) -> list[str]:
        return _urls(self.url)

    @field_validator("url", mode="before")
    @classmethod
    def _list_or_text(cls, value: object) -> object:
        return ",".join(map(str, value)) if isinstance(value, list) else value

    @field_validator("url")
    @classmethod
    def _are_addresses(cls, value: str) -> str:
        if "@" in value:
            raise ValueError("must hold no credentials: give username and password beside it")
        if not _urls(value) or not all(map(is_address, _urls(value))):
            raise ValueError("must be an address such as http://127.0.0.1:8081")
        return value

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        given = {name for name in _CREDENTIALS if getattr(self, name) is not None}
        if given and given not in _COMPLETE:
            raise ValueError(
                "takes a username with password or password_file, "
                "or else token, token_file or token_command"
            )
        if self.tls != Tls() and any(urlsplit(url).scheme != "https" for url in self.urls):
            raise ValueError("has tls settings, so its url must start with https://")
        return self


def _urls(text: str) -> list[str]:
    return [url.rstrip("/") for url in text.replace(",", " ").split()]


def is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        is_sound = parts.scheme in ("http", "https") and host and parts.port != 0
    except ValueError:
        return False
    return bool(is_sound) and not (parts.query or parts.fragment)
