"""The web servers that are asked: a schema registry, the model's URL, and a language model."""

from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    SecretStr,
    Tag,
    field_validator,
    model_validator,
)

from router.config.section import Section
from router.config.security import PASSWORD_KEYS, TOKEN_KEYS, Credentials, HttpHeaders, Tls


def is_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        is_sound = parts.scheme in ("http", "https") and host and parts.port != 0
    except ValueError:
        return False
    return bool(is_sound) and not (parts.query or parts.fragment)


def _addresses(value: object) -> list[str]:
    """A list, or one text with commas between them."""
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    urls = [url.rstrip("/") for url in text.replace(",", " ").split()]
    if "@" in text:
        raise ValueError("must hold no credentials: give username and password beside it")
    if not urls or not all(map(is_address, urls)):
        raise ValueError("must be an address such as http://127.0.0.1:8081")
    return urls


class SchemaRegistry(Credentials):
    """It speaks Confluent's API."""

    url: Annotated[tuple[str, ...], BeforeValidator(_addresses)]
    headers: HttpHeaders = Field(default_factory=dict)
    tls: Tls = Tls()
    timeout_ms: Annotated[int, Field(ge=100, le=120_000)] = 10_000

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        given = {name for name in Credentials.model_fields if getattr(self, name) is not None}
        if given and given not in (*PASSWORD_KEYS, *TOKEN_KEYS):
            raise ValueError(
                "takes a username with password or password_file, "
                "or else token, token_file or token_command"
            )
        if self.tls != Tls() and any(urlsplit(url).scheme != "https" for url in self.url):
            raise ValueError("has tls settings, so its url must start with https://")
        return self


class ModelUrl(Section):
    url: str
    token: SecretStr | None = None
    token_file: Path | None = None
    tls: Tls = Tls()
    poll_seconds: Annotated[float, Field(gt=0, le=86_400)] = 10

    @property
    def shown(self) -> str:
        """A signed address has its secret in the query."""
        return self.url.partition("?")[0]

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not is_address(self.shown) or "@" in urlsplit(self.url).netloc:
            raise ValueError(
                "needs a url such as http://127.0.0.1:8470/api/model, with no password"
            )
        if self.token and self.token_file:
            raise ValueError("takes token or token_file, not both")
        return self


def _spelled_out(value: Any) -> Any:
    is_url = isinstance(value, str) and value.lower().startswith(("http://", "https://"))
    return {"url": value} if is_url else value


ModelSource = Annotated[
    Annotated[Path, Tag("a path")] | Annotated[ModelUrl, Tag("a section")],
    Discriminator(lambda it: "a section" if isinstance(it, dict | ModelUrl) else "a path"),
    BeforeValidator(_spelled_out),
]


class Llm(Section):
    url: str
    model: Annotated[str, Field(min_length=1)]
    api_key: SecretStr | None = None
    api_key_file: Path | None = None
    tls: Tls = Tls()
    max_messages: Annotated[int, Field(ge=0, le=5000)] = 500
    concurrency: Annotated[int, Field(ge=1, le=64)] = 4
    timeout_ms: Annotated[int, Field(ge=100)] = 120_000

    def __str__(self) -> str:
        return f"{self.model} at {self.url}"

    @field_validator("url")
    @classmethod
    def _is_address(cls, url: str) -> str:
        if "@" in url or not is_address(url):
            raise ValueError("must be an address such as http://127.0.0.1:8080/v1, with no key")
        return url.rstrip("/").removesuffix("/chat/completions")

    @model_validator(mode="after")
    def _has_one_key(self) -> Self:
        if self.api_key and self.api_key_file:
            raise ValueError("takes api_key or api_key_file, not both")
        return self
