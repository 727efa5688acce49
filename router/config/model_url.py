"""A model that is fetched from a web server, in place of a file."""

from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Discriminator, Field, SecretStr, Tag, model_validator

from router.config.schema_registry import is_address
from router.config.section import Section
from router.config.security import Tls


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
