"""The language model that training and the learner may ask. Routing never does."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from router.config.schema_registry import is_address
from router.config.section import Section
from router.config.security import Tls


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
