"""TLS and SASL settings as aiokafka takes them. Files are read afresh, so secrets can rotate."""

import contextlib
import ssl
from pathlib import Path
from typing import Any

from aiokafka.abc import AbstractTokenProvider
from pydantic import SecretStr

from router.connectors.kafka.settings import Kafka, Sasl, Tls
from router.errors import RouterError


def client_options(kafka: Kafka) -> dict[str, Any]:
    """Raises a RouterError that names the key and the file, and never the secret."""
    protocol = ("SASL_" if kafka.sasl else "") + ("SSL" if kafka.tls else "PLAINTEXT")
    return {
        "client_id": "skim-router",
        "security_protocol": protocol,
        "ssl_context": _tls_context(kafka.tls) if kafka.tls else None,
        **(_sasl_options(kafka.sasl) if kafka.sasl else {}),
    }


def _tls_context(tls: Tls) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=tls.ca_file)
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise RouterError(f"kafka.tls.ca_file: cannot load {tls.ca_file}: {cause}") from None
    if tls.certificate_file:
        password = _secret(tls.key_password, tls.key_password_file, "tls.key_password_file")
        try:
            # Even an empty password keeps OpenSSL from asking for one on the terminal.
            context.load_cert_chain(tls.certificate_file, tls.key_file, password)
        except OSError as error:
            files = " and ".join(str(f) for f in (tls.certificate_file, tls.key_file) if f)
            cause = error.strerror
            if isinstance(error, ssl.SSLError):
                cause = "not a PEM certificate with its own key, or the key's password is wrong"
            raise RouterError(f"kafka.tls: cannot load {files}: {cause}") from None
    return context


def _sasl_options(sasl: Sasl) -> dict[str, Any]:
    if sasl.mechanism == "OAUTHBEARER":
        return {"sasl_mechanism": sasl.mechanism, "sasl_oauth_token_provider": _Token(sasl)}
    return {
        "sasl_mechanism": sasl.mechanism,
        "sasl_plain_username": sasl.username,
        "sasl_plain_password": _secret(sasl.password, sasl.password_file, "sasl.password_file"),
    }


class _Token(AbstractTokenProvider):  # type: ignore[misc]  # aiokafka is untyped
    def __init__(self, sasl: Sasl) -> None:
        self._sasl = sasl
        self._latest = self._read()

    async def token(self) -> str:
        # A file that is being replaced must not break a connection whose token is still good.
        with contextlib.suppress(RouterError):
            self._latest = self._read()
        return self._latest

    def extensions(self) -> dict[str, str]:
        return self._sasl.extensions

    def _read(self) -> str:
        return _secret(self._sasl.token, self._sasl.token_file, "sasl.token_file").strip()


def _secret(value: SecretStr | None, path: Path | None, key: str) -> str:
    if path is None:
        return value.get_secret_value() if value else ""
    try:
        secret = path.read_text(encoding="utf-8-sig").rstrip("\n")
    except OSError as error:
        raise RouterError(f"kafka.{key}: cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise RouterError(f"kafka.{key}: {path} is not UTF-8 text") from None
    if not secret:
        raise RouterError(f"kafka.{key}: {path} is empty")
    return secret
