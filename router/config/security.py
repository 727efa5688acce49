"""TLS settings, and secrets from files or commands. Each is read afresh, so that it can rotate."""

import os
import re
import shlex
import ssl
import subprocess
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, SecretStr, model_validator

from router.config.section import Section
from router.errors import RouterError, TransientError

_TOKEN_SECONDS = 60


def _command(text: str) -> str:
    if not shlex.split(text):  # raises ValueError for an open quote
        raise ValueError("needs a command")
    return text


Command = Annotated[str, AfterValidator(_command)]


class Tls(Section):
    ca_file: Path | None = None  # the system's authorities when absent
    certificate_file: Path | None = None
    key_file: Path | None = None  # when the certificate's file does not hold the key
    key_password: SecretStr | None = None
    key_password_file: Path | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.key_password and self.key_password_file:
            raise ValueError("takes key_password or key_password_file, not both")
        has_key = self.key_file or self.key_password or self.key_password_file
        if has_key and not self.certificate_file:
            raise ValueError("needs certificate_file to go with the key")
        return self


def tls_context(tls: Tls, key: str) -> ssl.SSLContext:
    """Raises a RouterError that names `key`, the section's place in the configuration."""
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise RouterError(f"{key}.ca_file: cannot load {tls.ca_file}: {cause}") from None
    if tls.certificate_file:
        password = secret(tls.key_password, tls.key_password_file, f"{key}.key_password_file")
        try:
            # Even an empty password keeps OpenSSL from asking for one on the terminal.
            context.load_cert_chain(tls.certificate_file, tls.key_file, password)
        except OSError as error:
            files = " and ".join(str(f) for f in (tls.certificate_file, tls.key_file) if f)
            cause = error.strerror
            if isinstance(error, ssl.SSLError):
                cause = "not a PEM certificate with its own key, or the key's password is wrong"
            raise RouterError(f"{key}: cannot load {files}: {cause}") from None
    return context


def secret(value: SecretStr | None, path: Path | None, key: str) -> str:
    """From the file if there is one. Raises a RouterError that never holds the secret."""
    if path is None:
        return value.get_secret_value() if value else ""
    try:
        text = path.read_text(encoding="utf-8-sig").rstrip("\n")
    except OSError as error:
        raise RouterError(f"{key}: cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise RouterError(f"{key}: {path} is not UTF-8 text") from None
    if not text:
        raise RouterError(f"{key}: {path} is empty")
    return text


def token_from(command: str) -> str:
    """It blocks. Neither its arguments nor its output are ever shown: both may hold secrets."""
    words = list(map(os.path.expanduser, shlex.split(command)))
    try:
        done = subprocess.run(
            words, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TOKEN_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise TransientError(f"the token_command took over {_TOKEN_SECONDS} s") from None
    except OSError as error:
        raise RouterError(f"cannot run the token_command: {error.strerror}") from None
    printed = done.stdout.decode(errors="replace").split()
    if done.returncode:
        raise RouterError(
            f"the token_command ended with status {done.returncode}; run it by hand to see why"
        )
    if len(printed) != 1:
        raise RouterError("the token_command must print an access token, and nothing else")
    return printed[0]


class Credentials(Section):
    """A name with a password, or else a token."""

    username: str | None = None
    password: SecretStr | None = None
    password_file: Path | None = None
    token: SecretStr | None = None
    token_file: Path | None = None
    token_command: Command | None = None

    def read_password(self, section: str) -> str:
        return secret(self.password, self.password_file, f"{section}.password_file")

    def read_token(self, section: str) -> str:
        """It blocks. Empty if none is given."""
        if self.token_command:
            return token_from(self.token_command)
        return secret(self.token, self.token_file, f"{section}.token_file").strip()


# The keys that may be given together.
PASSWORD_KEYS = {"username", "password"}, {"username", "password_file"}
TOKEN_KEYS = {"token"}, {"token_file"}, {"token_command"}


def _headers(headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w-]+", name, re.ASCII):
            raise ValueError(f"{name!r} is no header's name")
        if not value.get_secret_value().isprintable():
            raise ValueError(f"the value of {name} must be one line")
    return headers


HttpHeaders = Annotated[dict[str, SecretStr], AfterValidator(_headers)]
