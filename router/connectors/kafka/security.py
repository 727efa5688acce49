"""TLS and SASL settings as aiokafka takes them. Files are read afresh, so secrets can rotate."""

import contextlib
from typing import Any

from aiokafka.abc import AbstractTokenProvider

from router.config.security import secret, tls_context
from router.connectors.kafka.settings import Kafka, Sasl
from router.errors import RouterError


def client_options(kafka: Kafka) -> dict[str, Any]:
    """Raises a RouterError that names the key and the file, and never the secret."""
    protocol = ("SASL_" if kafka.sasl else "") + ("SSL" if kafka.tls else "PLAINTEXT")
    return {
        "client_id": "skim-router",
        "security_protocol": protocol,
        "ssl_context": tls_context(kafka.tls, "kafka.tls") if kafka.tls else None,
        **(_sasl_options(kafka.sasl) if kafka.sasl else {}),
    }


def _sasl_options(sasl: Sasl) -> dict[str, Any]:
    if sasl.mechanism == "OAUTHBEARER":
        return {"sasl_mechanism": sasl.mechanism, "sasl_oauth_token_provider": _Token(sasl)}
    return {
        "sasl_mechanism": sasl.mechanism,
        "sasl_plain_username": sasl.username,
        "sasl_plain_password": secret(
            sasl.password, sasl.password_file, "kafka.sasl.password_file"
        ),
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
        return secret(self._sasl.token, self._sasl.token_file, "kafka.sasl.token_file").strip()
