"""From the settings to a cluster. Secrets are read for each connection, so they can rotate."""

import asyncio
import ssl
from functools import partial
from typing import Any

from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider
from prometheus_client import Counter

from router.config.security import secret, tls_context, token_from
from router.connectors.kafka.client.cluster import Cluster
from router.connectors.kafka.client.connection import Address, Connection, Quota
from router.connectors.kafka.settings import Kafka, Sasl
from router.errors import RouterError

_THROTTLED = Counter(
    "router_kafka_throttled_seconds", "Time that brokers asked for, to keep to a quota", ["group"]
)


def open_cluster(kafka: Kafka) -> Cluster:
    """Nothing connects until the first request."""
    bootstrap = [Address(*server) for server in kafka.servers]
    quota = Quota(on_pause=_THROTTLED.labels(kafka.group_id).inc)
    return Cluster(bootstrap, partial(_connect, kafka), quota, kafka.timeout_ms / 1000)


async def _connect(kafka: Kafka, address: Address) -> Connection:
    connection = Connection(address, **await _options(kafka))
    try:
        await connection.connect()
    except (errors.KafkaError, OSError) as error:
        if refusal := _refusal(error, kafka):
            raise RouterError(f"kafka: {address} {refusal}") from None
        raise
    return connection


async def _options(kafka: Kafka) -> dict[str, Any]:
    """Raises a RouterError that names the key and the file, and never the secret."""
    protocol = ("SASL_" if kafka.sasl else "") + ("SSL" if kafka.tls else "PLAINTEXT")
    return {
        "client_id": "skim-router",
        "security_protocol": protocol,
        "ssl_context": tls_context(kafka.tls, "kafka.tls") if kafka.tls else None,
        "sasl_mechanism": kafka.sasl and kafka.sasl.mechanism,
        **(await _sasl_options(kafka.sasl) if kafka.sasl else {}),
    }


async def _sasl_options(sasl: Sasl) -> dict[str, Any]:
    if sasl.mechanism != "OAUTHBEARER":
        password = secret(sasl.password, sasl.password_file, "kafka.sasl.password_file")
        return {"sasl_plain_username": sasl.username, "sasl_plain_password": password}
    if sasl.token_command:
        token = await asyncio.to_thread(token_from, sasl.token_command)
    else:
        token = secret(sasl.token, sasl.token_file, "kafka.sasl.token_file").strip()
    return {"sasl_oauth_token_provider": _Token(token, sasl.extensions)}


class _Token(AbstractTokenProvider):  # type: ignore[misc]  # aiokafka is untyped
    def __init__(self, token: str, extensions: dict[str, str]) -> None:
        self._token, self._extensions = token, extensions

    async def token(self) -> str:
        return self._token

    def extensions(self) -> dict[str, str]:
        return self._extensions


def _refusal(error: BaseException, kafka: Kafka) -> str | None:
    error = error.__cause__ or error
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"has a certificate that is not trusted: {error.verify_message}; see kafka.tls"
    if isinstance(error, ssl.SSLError) and "CERTIFICATE" in (error.reason or ""):
        return "wants a client certificate that it trusts; see kafka.tls.certificate_file"
    if kafka.sasl is None:
        return None
    if isinstance(error, errors.SaslAuthenticationFailed):
        secret = f"password of {kafka.sasl.username}" if kafka.sasl.username else "token"
        return f"refused the {secret}: authentication by {kafka.sasl.mechanism} failed"
    if isinstance(error, errors.UnsupportedSaslMechanismError | errors.IllegalSaslStateError):
        return f"does not offer authentication by {kafka.sasl.mechanism}; see kafka.sasl"
    return None
