"""The keys of `router serve`."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr

from router.config.section import OneOrMore, Section


def _token(token: SecretStr) -> SecretStr:
    if not re.fullmatch("[!-~]+", token.get_secret_value()):
        raise ValueError("must be ASCII with no spaces, and not empty")
    return token


def _host(name: str) -> str:
    if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        raise ValueError("must be a bare name such as review.example.org, with no port or https://")
    return name.lower().removesuffix(".")


def _header(name: str) -> str:
    if not re.fullmatch("[A-Za-z0-9_-]+", name):
        raise ValueError("must be a header's name, such as X-Forwarded-User")
    return name


class Serve(Section):
    host: Annotated[str, Field(min_length=1)] = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8470  # 0: any free port
    token: Annotated[SecretStr, AfterValidator(_token)] | None = None  # None: one is made
    allowed_hosts: Annotated[tuple[Annotated[str, AfterValidator(_host)], ...], OneOrMore] = ()
    user_header: Annotated[str, AfterValidator(_header)] | None = None  # set by a proxy
    file: Path | None = None
    keep_messages: Annotated[int, Field(ge=1, le=10_000_000)] = 100_000
    keep_days: Annotated[float, Field(gt=0, le=3650)] = 30
    keep_megabytes: Annotated[int, Field(ge=1)] = 2000
