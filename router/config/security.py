"""TLS settings and secrets in files. Files are read afresh each time, so that they can rotate."""

import ssl
from pathlib import Path
from typing import Self

from pydantic import SecretStr, model_validator

from router.config.section import Section
from router.errors import RouterError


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
        if (self.key_file or self.key_password or self.key_password_file) and (
            not self.certificate_file
        ):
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
